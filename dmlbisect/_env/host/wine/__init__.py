"""Run DirectML on Linux, through Wine on a software Vulkan device."""
