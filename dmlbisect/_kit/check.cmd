@echo off
setlocal
set "kit=%~dp0dmlbisect-kit"
set "out=%~dp0."
set "system=%SystemRoot%\System32"
if exist "%SystemRoot%\Sysnative\cmd.exe" set "system=%SystemRoot%\Sysnative"
rem An application around the kit may have the Visual C++ runtime that Windows lacks.
set "PATH=%PATH%;%~dp0;%~dp0.."
set quiet=
echo This checks whether your graphics card gives an application the right results.

:flags
if "%~1"=="" goto start
if /i "%~1"=="--quiet" set quiet=1
if /i "%~1"=="--out" set "out=%~2"
shift /1
goto flags

:start
set code=3
if not exist "%kit%\python\python.exe" goto packed
if exist "%system%\vcruntime140.dll" goto run
if not exist "%kit%\..\vcruntime140.dll" if not exist "%kit%\..\..\vcruntime140.dll" goto runtime

:run
"%kit%\python\python.exe" -X utf8 -m dmlbisect._kit.start %*
set code=%errorlevel%
for %%c in (0 2 3 125 130) do if "%code%"=="%%c" goto end
if "%code%"=="101" goto fault
echo.
echo It could not be started: error %code%.
echo Error 4551 means that Smart App Control has blocked it, since it is not signed.
echo Ask whoever sent it for a signed one. For any other error, unpack the zip again.
goto failed

:fault
set code=1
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

:failed
set code=3
if not exist "%out%" mkdir "%out%"
copy /y "%kit%\not-started\gpu-policy.json" "%out%" >nul
copy /y "%kit%\not-started\dmlbisect-result.zip" "%out%" >nul

:end
if not defined quiet echo.
if not defined quiet pause
exit /b %code%
