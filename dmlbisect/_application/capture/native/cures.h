/* Gives the program the cures that cures.py describes. */

static wchar_t cures[PATH];
static BOOL takes_turns, keeps_newest;
static SRWLOCK turns = SRWLOCK_INIT;

static void read_cures(void)
{
    in_folder(cures, L"cures.ini");
    takes_turns = GetPrivateProfileIntW(L"program", L"lock", 0, cures);
    keeps_newest = GetPrivateProfileIntW(L"program", L"keep_newest", 0, cures);
}

static void take_turn(void) { if (takes_turns) AcquireSRWLockExclusive(&turns); }
static void end_turn(void) { if (takes_turns) ReleaseSRWLockExclusive(&turns); }

static char *narrowed(const wchar_t *wide, char *narrow)
{
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, narrow, PATH, NULL, NULL);
    return narrow;
}

/* Puts a model's cured file into `file`, and its settings on a copy of the options, which it
 * returns. `table` has the recorder's own functions, so all of that is recorded. */
static Word with_cure(Function *table, const wchar_t *key, wchar_t *file, Word options)
{
    enum { SECTION = 1 << 15 };
    wchar_t *section = calloc(SECTION, 2), *next;
    char name[PATH], entry[PATH];
    Word copy = 0;
    if (section)
        GetPrivateProfileSectionW(key, section, SECTION, cures);
    for (wchar_t *line = section, *value; line && (value = wcschr(line, '=')); line = next) {
        next = wcschr(line, 0) + 1, *value++ = 0;
        if (!wcscmp(line, L"file"))
            lstrcpynW(file, value, PATH);
        else if (!options || (!copy && !succeeded(CALL(table[CLONE_OPTIONS], options, &copy))))
            continue;
        else if (!wcscmp(line, L"level"))
            succeeded(CALL(table[SET_LEVEL], copy, _wtoi(value)));
        else
            succeeded(CALL(table[ADD_ENTRY], copy, narrowed(line, name), narrowed(value, entry)));
    }
    free(section);
    return copy;
}

/* Makes a tiny session, so that none of the program's own is the newest when it is released. */
static void keep_newest(Word environment, int adapter)
{
    static const char model[] = /* y = Relu(x) */
        "\x08\x07\x3a\x33\x0a\x0c\x0a\x01\x78\x12\x01\x79\x22\x04\x52\x65\x6c\x75\x12\x01\x67\x5a\x0f\x0a"
        "\x01\x78\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01\x62\x0f\x0a\x01\x79\x12\x0a\x0a\x08\x08"
        "\x01\x12\x04\x0a\x02\x08\x01\x42\x02\x10\x0d";
    static void *newest;
    Word options, made = 0;
    if (!ASK(CREATE_OPTIONS, &options))
        return;
    if (ASK(NO_MEMORY_PATTERN, options) && ASK(DML, options, max(adapter, 0))
        && ASK(OPEN_BYTES, environment, model, sizeof(model) - 1, options, &made)
        && (made = (Word)InterlockedExchangePointer(&newest, (void *)made)))
        CALL(real[RELEASE_SESSION], made);
    CALL(real[RELEASE_OPTIONS], options);
}
