"""The host for Linux: Wine on a software Vulkan device."""
