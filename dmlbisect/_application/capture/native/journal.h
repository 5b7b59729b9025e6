/* Writes what a process does, as writer.py does. The caller holds the lock. */

enum { FREE_BYTES = 1 << 28, PARTS = 32, LONGEST_WAIT = 2000, BUFFER = 1 << 16 };

static wchar_t folder[PATH], stem[64];
static HANDLE calls = INVALID_HANDLE_VALUE, runs = INVALID_HANDLE_VALUE, *target = &calls;
static char buffer[BUFFER];
static Word buffered, files_of_runs, written_to_runs;
static int64_t limit, room;

static SRWLOCK lock = SRWLOCK_INIT; /* over the objects and the journal */
#define LOCKED for (int once = (AcquireSRWLockExclusive(&lock), 1); once; \
                    once = (ReleaseSRWLockExclusive(&lock), 0))

/* Returns the nanoseconds since 1970, and never the same twice. */
static Word now(void)
{
    static Word last;
    Word time;
    GetSystemTimePreciseAsFileTime((FILETIME *)&time);
    return last = max((time - 116444736000000000) * 100, last + 1);
}

static wchar_t *in_folder(wchar_t *path, const wchar_t *name)
{
    return wcscat(wcscat(wcscpy(path, folder), L"\\"), name);
}

static void write_out(const void *data, Word size)
{
    written_to_runs += target == &runs ? size : 0;
    for (DWORD done; size; size -= done, data = (const char *)data + done)
        if (!WriteFile(*target, data, min(size, 1 << 28), &done, NULL)) {
            *target = INVALID_HANDLE_VALUE; /* What follows a torn record could not be read. */
            return;
        }
}

static void flush(void) { write_out(buffer, buffered), buffered = 0; }

static void raw(const void *data, Word size)
{
    if (buffered + size > BUFFER)
        flush();
    if (size > BUFFER)
        write_out(data, size);
    else
        memcpy(buffer + buffered, data, size), buffered += size;
}

static void field(const void *data, Word size) { raw(&size, 8), raw(data, size); }
static void number(Word value) { field(&value, 8); }
static void text(const void *value) { field(value, value ? strlen(value) : 0); }
static void wide_text(const wchar_t *value) { field(value, 2 * wcslen(value)); }
static void begin(HANDLE *file, const char *name) { target = file, text(name); }
static void end(void) { raw(&(Word){-1}, 8), flush(); }

/* Finds how many more bytes the limit and the disk allow, to all processes together. */
static void measure_room(void)
{
    static wchar_t path[PATH];
    static WIN32_FIND_DATAW found;
    WIN32_FILE_ATTRIBUTE_DATA about; /* A listing has an old size for a file that is open. */
    ULARGE_INTEGER unused = {.QuadPart = INT64_MAX};
    HANDLE search = FindFirstFileW(in_folder(path, L"*"), &found);
    room = limit;
    for (BOOL more = search != INVALID_HANDLE_VALUE; more; more = FindNextFileW(search, &found))
        if (GetFileAttributesExW(in_folder(path, found.cFileName), GetFileExInfoStandard, &about))
            room -= (int64_t)about.nFileSizeHigh << 32 | about.nFileSizeLow;
    FindClose(search);
    GetDiskFreeSpaceExW(folder, &unused, NULL, NULL);
    room = min(room, (int64_t)unused.QuadPart - FREE_BYTES);
}

static HANDLE created(const wchar_t *name, const wchar_t *ending)
{
    static wchar_t path[PATH];
    return CreateFileW(wcscat(in_folder(path, name), ending), GENERIC_WRITE, 7, NULL, CREATE_ALWAYS, 0, NULL);
}

static void next_file(void)
{
    wchar_t ending[32] = L"-";
    _ui64tow(files_of_runs++, ending + 1, 10);
    if (runs != INVALID_HANDLE_VALUE)
        CloseHandle(runs);
    runs = created(stem, wcscat(ending, L".runs"));
    written_to_runs = 0;
    measure_room();
}

/* Starts a new file if this one is large. Between runs, that keeps each run in one file. */
static void turn(BOOL is_idle)
{
    if (written_to_runs > limit / PARTS * (is_idle ? 1 : 2))
        next_file();
}

/* `capture` makes room by thinning out closed files. It may be gone, or unable to. */
static void wait_for_room(int64_t size)
{
    static BOOL has_waited;
    if (size > room)
        measure_room();
    if (room < size && size <= limit && !has_waited) {
        next_file();
        for (Word deadline = GetTickCount64() + LONGEST_WAIT; room < size && GetTickCount64() < deadline;)
            CloseHandle(created(L"full", L"")), Sleep(20), measure_room();
    }
    has_waited = room < size;
}

static BOOL book(int64_t size) { return size <= room && (room -= size, TRUE); }

static BOOL open_journal(void)
{
    static wchar_t path[PATH];
    char digits[32] = "";
    HANDLE file = CreateFileW(in_folder(path, L"limit"), GENERIC_READ, 7, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return FALSE;
    ReadFile(file, digits, sizeof(digits) - 1, &(DWORD){0}, NULL), CloseHandle(file);
    limit = _atoi64(digits);
    _ui64tow(now() / 100, stem, 16);
    _ui64tow(GetCurrentProcessId(), wcschr(wcscat(stem, L"-"), 0), 10);
    calls = created(stem, L".calls");
    next_file();
    return calls != INVALID_HANDLE_VALUE;
}
