/* Leads the calls of a DLL's exported function to a hook, in a running process. No file changes.
 *
 * Both ways to a function are covered: the imports of other modules, and GetProcAddress.
 */

typedef struct { void *original, *hook; } Redirect;
static Redirect redirects[64];
static int redirect_count;

static void overwrite(void *place, const void *value, Word size)
{
    DWORD protection;
    MEMORY_BASIC_INFORMATION page;
    VirtualQuery(place, &page, sizeof(page));
    BOOL is_code = page.Protect & (PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY);
    if (VirtualProtect(place, size, is_code ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &protection))
        memcpy(place, value, size), VirtualProtect(place, size, protection, &protection);
}

static void *directory_of(char *module, int which)
{
    IMAGE_NT_HEADERS *headers = (void *)(module + ((IMAGE_DOS_HEADER *)module)->e_lfanew);
    BOOL is_x64 = headers->OptionalHeader.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC;
    DWORD offset = is_x64 ? headers->OptionalHeader.DataDirectory[which].VirtualAddress : 0;
    return offset ? module + offset : NULL;
}

/* Returns where a module keeps a function's offset. GetProcAddress is not safe while it loads. */
static DWORD *export_of(char *module, const char *name)
{
    IMAGE_EXPORT_DIRECTORY *exports = directory_of(module, IMAGE_DIRECTORY_ENTRY_EXPORT);
    for (DWORD n = 0; exports && n < exports->NumberOfNames; n++)
        if (!strcmp(module + ((DWORD *)(module + exports->AddressOfNames))[n], name))
            return (DWORD *)(module + exports->AddressOfFunctions) + ((WORD *)(module + exports->AddressOfNameOrdinals))[n];
    return NULL;
}

/* Returns code that calls `hook` with `original` as its fourth argument. It lies above the module,
 * within reach of an offset. */
static char *stub_near(char *module, void *original, void *hook)
{
    uint8_t code[22] = {0x49, 0xB9, [10] = 0x48, 0xB8, [20] = 0xFF, 0xE0}; /* mov r9; mov rax; jmp rax */
    MEMORY_BASIC_INFORMATION region;
    memcpy(code + 2, &original, 8), memcpy(code + 12, &hook, 8);
    for (char *at = module, *stub; at - module < INT32_MAX && VirtualQuery(at, &region, sizeof(region));) {
        if (region.State == MEM_FREE && (stub = VirtualAlloc(at, sizeof(code), MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE))) {
            memcpy(stub, code, sizeof(code));
            return VirtualProtect(stub, sizeof(code), PAGE_EXECUTE_READ, &(DWORD){0}) ? stub : NULL;
        }
        at = (char *)(((Word)region.BaseAddress + region.RegionSize + 0xFFFF) & ~(Word)0xFFFF);
    }
    return NULL;
}

/* Takes effect in each module that `redirect_imports` is then given. */
static void redirect(void *original, void *hook)
{
    if (original && hook && redirect_count < ARRAYSIZE(redirects))
        redirects[redirect_count++] = (Redirect){original, hook};
}

/* The function has at most three arguments. Returns the original, if there is one. */
static void *redirect_export(char *module, const char *name, void *hook)
{
    DWORD *place = export_of(module, name);
    char *original = place ? module + *place : NULL, *stub = place ? stub_near(module, original, hook) : NULL;
    if (stub)
        overwrite(place, &(DWORD){stub - module}, 4), redirect(original, stub);
    return original;
}

static void redirect_imports(char *module)
{
    IMAGE_IMPORT_DESCRIPTOR *library = directory_of(module, IMAGE_DIRECTORY_ENTRY_IMPORT);
    for (; library && library->Name; library++)
        for (void **place = (void **)(module + library->FirstThunk); *place; place++)
            for (int n = redirect_count; n--;)
                if (*place == redirects[n].original)
                    overwrite(place, &redirects[n].hook, 8);
}
