@echo off
rem Runs dmlbisect from this clone, installing what is missing: .\launch demo, .\launch test, ...
setlocal
call :find_python
if defined python goto run

echo Installing Python 3.12 for this user, with winget. 1>&2
winget install --exact --id Python.Python.3.12 --scope user --architecture x64 1>&2
call :find_python
if defined python goto run

echo dmlbisect needs 64-bit Python 3.10 or later. Install it, and run this again. 1>&2
exit /b 3

:run
%python% "%~dp0scripts\bootstrap.py" %*
exit /b %errorlevel%

:find_python
set python=
call :try python
call :try py
call :try "%LOCALAPPDATA%\Programs\Python\Python312\python.exe"
exit /b

:try
if defined python exit /b
rem Without "call", a shim such as python.bat would never return here.
call %1 -c "import sys; sys.exit(not (sys.hexversion // 65536 in range(778, 1024) and sys.maxsize // 2**32))" >nul 2>nul
if %errorlevel% equ 0 set python=%1
exit /b
