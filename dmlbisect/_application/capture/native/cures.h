/* Gives the program the cures that cures.py describes. Only Python's sessions need a newest one kept. */

static wchar_t cures[PATH];
static BOOL takes_turns;
static SRWLOCK turns = SRWLOCK_INIT;

static void read_cures(void)
{
    in_folder(cures, L"cures.ini");
    takes_turns = GetPrivateProfileIntW(L"program", L"lock", 0, cures);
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
