/* Records each session with its model, from its making to its release. */

static Function *table; /* onnxruntime's own, with the recorder's functions in it */

typedef struct {
    const char *data;
    Word size, key;
    HANDLE file, mapping;
    wchar_t path[PATH]; /* empty for a model that was given as bytes */
} Model;

static Word hashed(Word hash, const void *data, Word size)
{
    for (Word n = 0; n < size; n++)
        hash = (hash ^ ((const uint8_t *)data)[n]) * 0x100000001b3;
    return hash | 1; /* No handle is odd. */
}

static BOOL has_external_weights(const Model *model)
{
    static const char mark[] = "\x0a\x08location\x12";
    const char *end = model->data + model->size;
    for (const char *at = model->data; (at = memchr(at, *mark, end - at)) && end - at > sizeof(mark); at++)
        if (!memcmp(at, mark, sizeof(mark) - 1))
            return TRUE;
    return FALSE;
}

/* Maps the model's file, if it has one, and gives it a key. External weights go by its path. */
static void read_model(Model *model)
{
    if (*model->path) {
        model->file = CreateFileW(model->path, GENERIC_READ, 7, NULL, OPEN_EXISTING, 0, NULL);
        model->mapping = GetFileSizeEx(model->file, (LARGE_INTEGER *)&model->size)
            ? CreateFileMappingW(model->file, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
        model->data = model->mapping ? MapViewOfFile(model->mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
    }
    model->key = model->data ? hashed(1, model->data, model->size) : 0;
    if (model->data && has_external_weights(model))
        model->key = hashed(model->key, model->path, 2 * wcslen(model->path));
}

static void close_model(Model *model)
{
    if (model->mapping)
        UnmapViewOfFile(model->data), CloseHandle(model->mapping);
    if (model->file && model->file != INVALID_HANDLE_VALUE)
        CloseHandle(model->file);
}

static void loaded_dll(void)
{
    static wchar_t path[PATH];
    HMODULE directml = GetModuleHandleW(L"DirectML.dll");
    path[directml ? GetModuleFileNameW(directml, path, PATH - 1) : 0] = 0;
    wide_text(path);
}

/* Writes a model's contents the first time only. The program `asked` for one, and gets `loaded`. */
static Object begin_session(const Model *asked, const Model *loaded, Word options)
{
    static Word numbers;
    Object *given = find(options);
    Object made = {.number = ++numbers, .on_directml = given->on_directml, .queue = given->queue};
    if (loaded->data) {
        BOOL is_new = !find(loaded->key)->number++;
        measure_room();
        begin(&calls, "session"), number(made.number), number(now()), number(options);
        wide_text(asked->path), number(asked->key), wide_text(loaded->path), number(loaded->key);
        field(loaded->data, is_new && book(loaded->size) ? loaded->size : 0), loaded_dll(), end();
    }
    return made;
}

/* The arguments are those of the call, which has a `path`, or else `data` of that `size`. */
static Word open_session(int slot, Word path, Word data, Word size, Word options, Word result, ARGUMENTS)
{
    Model *asked = calloc(2, sizeof(Model)), *cured = asked + 1;
    wchar_t key[20];
    Object made;
    if (!asked)
        return real[slot](SAME);
    asked->data = (char *)data, asked->size = size;
    if (path)
        GetFullPathNameW((wchar_t *)path, PATH, asked->path, NULL);
    read_model(asked);
    Word copy = with_cure(table, _ui64tow(asked->key, key, 16), cured->path, options);
    read_model(cured);
    LOCKED made = begin_session(asked, *cured->path ? cured : asked, copy ? copy : options);
    close_model(asked), close_model(cured);
    if (copy)
        *(path ? &c : &d) = options = copy;
    take_turn();
    Word status = *cured->path ? CALL(real[OPEN_FILE], a, cured->path, options, result) : real[slot](SAME);
    end_turn();
    LOCKED {
        begin(&calls, "opened"), number(made.number), text(error_of(status)), loaded_dll(), end();
        if (!status) {
            Object *session = find(made.handle = *(Word *)result);
            made.next = session->next, *session = made;
        }
    }
    if (copy)
        CALL(table[RELEASE_OPTIONS], copy);
    free(asked);
    return status;
}

static void close_session(Word handle)
{
    LOCKED {
        if (handle)
            begin(&calls, "closed"), number(find(handle)->number), number(now()), end();
        forget(handle);
    }
}
