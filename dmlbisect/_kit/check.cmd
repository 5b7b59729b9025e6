@echo off
setlocal
set "kit=%~dp0dmlbisect-kit"
set "system=%SystemRoot%\System32"
if exist "%SystemRoot%\Sysnative\cmd.exe" set "system=%SystemRoot%\Sysnative"
set quiet=
for %%a in (%*) do if /i "%%~a"=="--quiet" set quiet=1
echo This checks whether your graphics card gives an application the right results.
set code=3
if not exist "%kit%\python\python.exe" goto packed
for %%f in (vcruntime140 vcruntime140_1 msvcp140 msvcp140_1) do if not exist "%system%\%%f.dll" goto runtime
"%kit%\python\python.exe" -X utf8 -m dmlbisect._kit.start %*
set code=%errorlevel%
goto end

:packed
echo.
echo It can't run from inside the zip. Right-click the zip, choose "Extract All",
echo and then double-click check.cmd in the new folder.
goto end

:runtime
echo.
echo It needs Microsoft's Visual C++ runtime, which this computer lacks. Install it from
echo https://aka.ms/vs/17/release/vc_redist.x64.exe and then double-click check.cmd again.

:end
if not defined quiet echo.
if not defined quiet pause
exit /b %code%
