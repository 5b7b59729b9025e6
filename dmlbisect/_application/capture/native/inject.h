/* Has a process that was made suspended load a DLL before its own code runs. */

static void inject(const PROCESS_INFORMATION *child, const wchar_t *dll)
{
    BOOL is_32_bit = FALSE;
    SIZE_T size = 2 * (lstrlenW(dll) + 1);
    IsWow64Process(child->hProcess, &is_32_bit);
    void *there = is_32_bit ? NULL : VirtualAllocEx(child->hProcess, NULL, size, MEM_COMMIT, PAGE_READWRITE);
    if (there && WriteProcessMemory(child->hProcess, there, dll, size, NULL))
        QueueUserAPC((PAPCFUNC)(void *)LoadLibraryW, child->hThread, (ULONG_PTR)there);
}
