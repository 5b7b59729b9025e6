/* launcher.exe PROGRAM ARGS...: starts a program where it is, with the recorder loaded into it.
 *
 * It leaves the program's whole exit code in the recording's file "exit", or else Windows' reason
 * for not starting it in "refused".
 */
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>
#include "inject.h"

enum { PATH = 4096 };

static BOOL WINAPI leave_to_the_program(DWORD event) { return TRUE; }

static void end(const wchar_t *name, DWORD code)
{
    static wchar_t path[PATH];
    char digits[16];
    GetEnvironmentVariableW(L"DMLBISECT_RECORDING", path, PATH - 16);
    HANDLE file = CreateFileW(wcscat(path, name), GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, 0, NULL);
    _ultoa(code, digits, 10);
    WriteFile(file, digits, strlen(digits), &(DWORD){0}, NULL);
    ExitProcess(code);
}

void wWinMainCRTStartup(void)
{
    static wchar_t recorder[PATH];
    static STARTUPINFOW start;
    PROCESS_INFORMATION child;
    DWORD code;
    wchar_t *line = GetCommandLineW();
    line = *line == '"' ? wcschr(line + 1, '"') + 1 : wcschr(line, ' ');
    line = _wcsdup(line + wcsspn(line, L" "));
    GetStartupInfoW(&start);
    start.lpTitle = NULL;
    SetConsoleCtrlHandler(leave_to_the_program, TRUE);
    if (!CreateProcessW(NULL, line, NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &start, &child))
        end(L"\\refused", GetLastError());
    GetEnvironmentVariableW(L"DMLBISECT_RECORDER", recorder, PATH);
    inject(&child, recorder);
    ResumeThread(child.hThread);
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    end(L"\\exit", code);
}
