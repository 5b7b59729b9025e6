/* Takes the place of a program's onnxruntime DLL, and writes the program's calls to a journal.
 *
 * It loads the real DLL, and puts its own functions into that one's table. Each writes its record
 * before it calls on, so that a crash is on record too. journal.py makes sense of the records: each
 * is a row of fields, which start with their length, and ends with a length of -1.
 *
 * The file of this DLL's name and ".ini" names the real DLL, the journal's folder and the limit.
 * ORDINALS lists the real DLL's other exports, which are passed through.
 */
#define COBJMACROS
#define INITGUID
#define WIDL_C_INLINE_WRAPPERS
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>
#include <d3d12.h>
#include <dxgi.h>

/* Every argument of the API fits a Word, and a caller on x64 may pass fewer than are taken. */
typedef uint64_t Word;
#define ARGUMENTS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j
#define SAME a, b, c, d, e, f, g, h, i, j
typedef Word (*Function)(ARGUMENTS);
#define CALL(function, a, b, c, ...) function((Word)(a), (Word)(b), (Word)(c), 0, 0, 0, 0, 0, 0, 0)
#define ASK(slot, ...) succeeded(CALL(real[slot], __VA_ARGS__, 0, 0))

enum { /* Places in OrtApi, and then in OrtDmlApi. */
    ERROR_CODE = 1, IS_TENSOR = 50, TENSOR_DATA = 51, TYPE_OF = 60, RANK = 61, SIZES = 62,
    TYPE_AND_SHAPE = 65, CREATE_MEMORY = 68, MEMORY_NAME = 71, RELEASE_STATUS = 93, RELEASE_SHAPE = 99,
    CREATE_ALLOCATOR = 131, RELEASE_ALLOCATOR = 132, CREATE_BINDING = 134, RELEASE_BINDING = 135,
    MEMORY_OF = 194, PROVIDER_API = 195, SYNC_INPUTS = 202, DEVICE_PROVIDER = 312,
    DML = 400, DML_RESOURCE = DML + 4, SLOTS = DML + 8
};
enum { INVALID_ARGUMENT = 2, MOST_RANK = 32, PATH = 4096, FREE_BYTES = 1 << 28 };
/* As in recorder.py. A model that is opened again and again has its first sessions recorded. */
enum { MOST_FEEDS = 4, MOST_BLANKS = 20, MOST_SESSIONS = 8 };

typedef struct {
    char *name;
    Word type, rank, shape[MOST_RANK], bytes, address;
    BOOL on_gpu;
    void *data, *owned; /* `data` is NULL until the tensor is readable. */
} Tensor;

typedef struct { Tensor *items; Word count; } Tensors;

/* What is known of one set of options, one session, one binding or one model. */
typedef struct Object {
    Word handle, number;
    BOOL on_directml, is_recorded;
    ID3D12CommandQueue *queue;
    Word running, most_running, most_in_process;
    Word kinds[MOST_FEEDS], tries[MOST_FEEDS];
    Tensors inputs, outputs;
    struct Object *next;
} Object;

extern IMAGE_DOS_HEADER __ImageBase;
static HMODULE library;
static Function real[SLOTS];
static HANDLE journal = INVALID_HANDLE_VALUE;
static wchar_t folder[PATH];
static Word room, numbers, running;
static Object *objects;
static SRWLOCK lock = SRWLOCK_INIT; /* over the objects and the journal */
#define LOCKED for (int once = (AcquireSRWLockExclusive(&lock), 1); once; \
                    once = (ReleaseSRWLockExclusive(&lock), 0))

static BOOL succeeded(Word status)
{
    if (status)
        CALL(real[RELEASE_STATUS], status, 0, 0);
    return !status;
}

static Word hashed(Word hash, const void *data, Word size)
{
    for (Word n = 0; n < size; n++)
        hash = (hash ^ ((const uint8_t *)data)[n]) * 0x100000001b3;
    return hash | 1; /* No handle is odd, and no kind is 0. */
}

/* The journal. */

static void raw(const void *data, Word size)
{
    for (DWORD done; size; size -= done, data = (const char *)data + done)
        if (!WriteFile(journal, data, min(size, 1 << 28), &done, NULL)) {
            journal = INVALID_HANDLE_VALUE; /* What follows a torn record could not be read. */
            return;
        }
}

static void field(const void *data, Word size) { raw(&size, 8), raw(data, size); }
static void number(Word value) { field(&value, 8); }
static void text(const void *value) { field(value, value ? strlen(value) : 0); }
static void end(void) { raw(&(Word){-1}, 8); }

static BOOL has_room(Word size)
{
    ULARGE_INTEGER unused = {.QuadPart = -1};
    GetDiskFreeSpaceExW(folder, &unused, NULL, NULL);
    /* The journal is on disk until its contents have been written out again. */
    return size <= room && 2 * size + FREE_BYTES < unused.QuadPart && (room -= size, TRUE);
}

/* Objects. One that can't be allocated is left out of the record. */

static Object *find(Word handle)
{
    static Object nothing;
    Object *object = objects;
    while (object && object->handle != handle)
        object = object->next;
    if (!object && (object = malloc(sizeof(Object))))
        *object = (Object){.handle = handle, .next = objects}, objects = object;
    return object ? object : memset(&nothing, 0, sizeof(nothing));
}

static void clear(Tensors *list)
{
    while (list->count--)
        free(list->items[list->count].name), free(list->items[list->count].owned);
    free(list->items);
    *list = (Tensors){0};
}

static void forget(Word handle)
{
    for (Object **link = &objects, *object; (object = *link); link = &object->next)
        if (object->handle == handle) {
            *link = object->next;
            clear(&object->inputs), clear(&object->outputs), free(object);
            return;
        }
}

/* Tensors. */

static Word element_size(Word type)
{
    static const uint8_t sizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2};
    return type < sizeof(sizes) ? sizes[type] : 0;
}

static void describe(Word value, Tensor *tensor)
{
    Word is_tensor = 0, info = 0, memory = 0;
    const char *place = "";
    if (!value || !ASK(IS_TENSOR, value, &is_tensor) || !is_tensor || !ASK(TYPE_AND_SHAPE, value, &info))
        return;
    if (ASK(RANK, info, &tensor->rank) && tensor->rank <= MOST_RANK)
        ASK(SIZES, info, tensor->shape, tensor->rank), ASK(TYPE_OF, info, &tensor->type);
    else
        tensor->rank = 0;
    CALL(real[RELEASE_SHAPE], info, 0, 0);
    tensor->bytes = element_size(tensor->type);
    for (Word n = 0; n < tensor->rank; n++)
        tensor->bytes *= tensor->shape[n];
    if (ASK(TENSOR_DATA, value, &tensor->address) && ASK(MEMORY_OF, value, &memory))
        ASK(MEMORY_NAME, memory, &place);
    tensor->on_gpu = !strcmp(place, "DML");
    if (strstr(place, "Cpu") || strstr(place, "CPU"))
        tensor->data = (void *)tensor->address;
}

/* Adds a tensor to a list, in the place of any that has its name. */
static Tensor *put(Tensors *list, const char *name, Word value, BOOL may_repeat)
{
    Word n = may_repeat ? 0 : list->count;
    while (n < list->count && strcmp(list->items[n].name, name))
        n++;
    char *own = name ? _strdup(name) : NULL;
    Tensor *items = n < list->count ? list->items : realloc(list->items, (n + 1) * sizeof(Tensor));
    if (items)
        list->items = items;
    if (!own || !items)
        return free(own), NULL;
    if (n < list->count)
        free(items[n].name), free(items[n].owned);
    else
        list->count++;
    items[n] = (Tensor){.name = own};
    describe(value, &items[n]);
    return &items[n];
}

#define RELEASE(object) if (object) IUnknown_Release((IUnknown *)object)
#define OK(result) SUCCEEDED(result)

/* Copies a tensor from the GPU, behind all the work that the session's queue has been given. */
static void read_back(Object *session, Tensor *tensor)
{
    ID3D12Resource *source = NULL, *target = NULL;
    ID3D12Device *device = NULL;
    ID3D12CommandQueue *own = NULL, *queue = session->queue;
    ID3D12CommandAllocator *commands = NULL;
    ID3D12GraphicsCommandList *list = NULL;
    ID3D12Fence *fence = NULL;
    D3D12_COMMAND_QUEUE_DESC kind = {0};
    D3D12_HEAP_PROPERTIES heap = {.Type = D3D12_HEAP_TYPE_READBACK};
    D3D12_RESOURCE_DESC buffer = {D3D12_RESOURCE_DIMENSION_BUFFER, 0, tensor->bytes, 1, 1, 1,
                                  .SampleDesc.Count = 1, .Layout = D3D12_TEXTURE_LAYOUT_ROW_MAJOR};
    Word allocator = 0, binding = 0;
    static Word memory; /* The tensor's own goes when the program releases a bound value. */
    void *mapped;
    if (!memory)
        succeeded(real[CREATE_MEMORY]((Word)"DML", 0, 0, 0, (Word)&memory, 0, 0, 0, 0, 0));
    if (queue)
        kind = ID3D12CommandQueue_GetDesc(queue);
    else if (ASK(CREATE_BINDING, session->handle, &binding)) /* The queue is onnxruntime's own. */
        ASK(SYNC_INPUTS, binding), CALL(real[RELEASE_BINDING], binding, 0, 0);
    if (real[DML_RESOURCE] && memory && ASK(CREATE_ALLOCATOR, session->handle, memory, &allocator)
        && ASK(DML_RESOURCE, allocator, tensor->address, &source)
        && ID3D12Resource_GetDesc(source).Width >= tensor->bytes
        && OK(ID3D12Resource_GetDevice(source, &IID_ID3D12Device, (void **)&device))
        && (queue || (OK(ID3D12Device_CreateCommandQueue(device, &kind, &IID_ID3D12CommandQueue, (void **)&own))
                      && (queue = own)))
        && OK(ID3D12Device_CreateCommittedResource(device, &heap, 0, &buffer, D3D12_RESOURCE_STATE_COPY_DEST,
                                                   NULL, &IID_ID3D12Resource, (void **)&target))
        && OK(ID3D12Device_CreateCommandAllocator(device, kind.Type, &IID_ID3D12CommandAllocator, (void **)&commands))
        && OK(ID3D12Device_CreateCommandList(device, 0, kind.Type, commands, NULL,
                                             &IID_ID3D12GraphicsCommandList, (void **)&list))
        && OK(ID3D12Device_CreateFence(device, 0, 0, &IID_ID3D12Fence, (void **)&fence))
        && (ID3D12GraphicsCommandList_CopyBufferRegion(list, target, 0, source, 0, tensor->bytes),
            OK(ID3D12GraphicsCommandList_Close(list)))
        && (ID3D12CommandQueue_ExecuteCommandLists(queue, 1, (ID3D12CommandList **)&list),
            OK(ID3D12CommandQueue_Signal(queue, fence, 1)))
        && OK(ID3D12Fence_SetEventOnCompletion(fence, 1, NULL))
        && OK(ID3D12Resource_Map(target, 0, NULL, &mapped))) {
        if ((tensor->data = tensor->owned = malloc(tensor->bytes)))
            memcpy(tensor->data, mapped, tensor->bytes);
        ID3D12Resource_Unmap(target, 0, &(D3D12_RANGE){0});
    }
    RELEASE(fence); RELEASE(list); RELEASE(commands); RELEASE(target);
    RELEASE(own); RELEASE(device); RELEASE(source);
    if (allocator)
        CALL(real[RELEASE_ALLOCATOR], allocator, 0, 0);
}

/* Feeds. */

static BOOL wants_feeds(Object *session)
{
    for (int n = 0; n < MOST_FEEDS; n++)
        if (session->is_recorded && session->tries[n] < MOST_BLANKS)
            return TRUE;
    return FALSE;
}

/* Writes a feed if its shapes are new, or if only a warm-up on constants had them. Returns its
 * place among the session's kinds of feed, or -1. */
static int record_feed(Object *session, Tensors *inputs, Tensors *outputs, BOOL is_bound)
{
    Word kind = 1, bytes = 0;
    Tensor *first = inputs->items, *last = first + inputs->count, *each;
    int n = 0;
    for (each = first; each < last; each++)
        kind = hashed(hashed(kind, &each->rank, 8), each->shape, 8 * each->rank), bytes += each->bytes;
    while (n < MOST_FEEDS && session->kinds[n] && session->kinds[n] != kind)
        n++;
    if (n == MOST_FEEDS || session->tries[n] >= MOST_BLANKS)
        return -1;
    BOOL is_blank = TRUE, is_new = !session->kinds[n], fits = bytes <= room;
    for (each = first; fits && each < last; each++) {
        Word size = element_size(each->type);
        if (each->on_gpu && each->bytes)
            read_back(session, each);
        if (each->data && each->bytes)
            is_blank &= !memcmp(each->data, (char *)each->data + size, each->bytes - size);
    }
    session->kinds[n] = kind;
    session->tries[n] = is_blank && fits ? session->tries[n] + 1 : MOST_BLANKS;
    BOOL is_written = is_new || !is_blank;
    fits = fits && is_written && has_room(bytes);
    for (each = first; each < last; each++) {
        if (is_written) {
            text("input"), text(each->name), number(each->type), field(each->shape, 8 * each->rank);
            number(each->address), number(each->on_gpu);
            field(each->data, fits && each->data ? each->bytes : 0), end();
        }
        if (each->on_gpu)
            free(each->owned), each->data = each->owned = NULL;
    }
    if (!is_written)
        return -1;
    for (each = outputs->items; each < outputs->items + outputs->count; each++)
        text("output"), text(each->name), number(each->address), number(each->on_gpu), end();
    text("feed"), number(session->number), number(is_bound), number(fits), end();
    return n;
}

/* Counts a run that begins, and writes down each new most of runs at once. */
static void begin_run(Object *session)
{
    running += session->on_directml, session->running += session->on_directml;
    for (Object *each = objects; running > 1 && each; each = each->next)
        if (each->running && (running > each->most_in_process || each->running > each->most_running)) {
            each->most_in_process = max(running, each->most_in_process);
            each->most_running = max(each->running, each->most_running);
            text("overlap"), number(each->number), number(running), number(each->running), end();
        }
}

static Word run(int slot, Word binding, ARGUMENTS)
{
    int place = -1;
    LOCKED {
        Object *session = find(a), given = {0}, *feed = binding ? find(binding) : &given;
        if (wants_feeds(session)) {
            for (Word n = 0; !binding && c && d && n < e; n++)
                put(&given.inputs, ((char **)c)[n], ((Word *)d)[n], FALSE);
            for (Word n = 0; !binding && f && h && n < g; n++)
                if (((Word *)h)[n])
                    put(&given.outputs, ((char **)f)[n], ((Word *)h)[n], FALSE);
            place = record_feed(session, &feed->inputs, &feed->outputs, binding != 0);
            clear(&given.inputs), clear(&given.outputs);
        }
        begin_run(session);
    }
    Word status = real[slot](SAME);
    LOCKED {
        Object *session = find(a);
        if (session->running)
            running--, session->running--;
        if (place >= 0 && status && (int)CALL(real[ERROR_CODE], status, 0, 0) == INVALID_ARGUMENT) {
            text("refused"), number(session->number), end();
            session->kinds[place] = session->tries[place] = 0;
        }
    }
    return status;
}

/* Sessions. */

static Word open_session(int slot, Word path, Word data, Word size, Word options, Word result, ARGUMENTS)
{
    wchar_t whole[PATH] = L"";
    HANDLE file = INVALID_HANDLE_VALUE, mapping = NULL;
    Object made = {0};
    if (path && GetFullPathNameW((wchar_t *)path, PATH, whole, NULL)) {
        file = CreateFileW((wchar_t *)path, GENERIC_READ, 7, NULL, OPEN_EXISTING, 0, NULL);
        if (GetFileSizeEx(file, (LARGE_INTEGER *)&size))
            mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
        data = mapping ? (Word)MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : 0;
    }
    Word content = data ? hashed(1, (void *)data, size) : 0;
    LOCKED {
        Object *model = find(content), *given = find(options);
        made = (Object){.number = ++numbers, .on_directml = given->on_directml, .queue = given->queue};
        if ((made.is_recorded = data && model->number++ < MOST_SESSIONS)) {
            text("session"), number(made.number), number(options), field(whole, 2 * wcslen(whole));
            number(content), field((void *)data, model->number == 1 && has_room(size) ? size : 0), end();
        }
    }
    if (mapping)
        UnmapViewOfFile((void *)data), CloseHandle(mapping);
    if (file != INVALID_HANDLE_VALUE)
        CloseHandle(file);
    Word status = real[slot](SAME);
    if (!status)
        LOCKED {
            Object *session = find(made.handle = *(Word *)result);
            made.next = session->next, *session = made;
        }
    return status;
}

/* Options. In `kinds`, "s" is a string, "n" a number, and "m" the three arguments of a mapping. */

static void record_call(const char *name, const char *kinds, const Word *given)
{
    LOCKED {
        for (text(name); *kinds; kinds++, given++)
            if (*kinds == 'm')
                for (Word n = 0; given[0] && given[1] && n < given[2]; n++)
                    text(((char **)given[0])[n]), text(((char **)given[1])[n]);
            else
                *kinds == 's' ? text((void *)*given) : number(*given);
        end();
    }
}

/* Returns the index of a queue's GPU among DXGI's, or -1. */
static int adapter_of(ID3D12CommandQueue *queue)
{
    typedef HRESULT (*Create)(REFIID, void **);
    Create create = (Create)GetProcAddress(GetModuleHandleW(L"dxgi.dll"), "CreateDXGIFactory1");
    IDXGIFactory1 *factory = NULL;
    ID3D12Device *device = NULL;
    IDXGIAdapter *adapter;
    int found = -1;
    if (queue && create && OK(create(&IID_IDXGIFactory1, (void **)&factory))
        && OK(ID3D12CommandQueue_GetDevice(queue, &IID_ID3D12Device, (void **)&device)))
        for (int n = 0; OK(IDXGIFactory1_EnumAdapters(factory, n, &adapter)); n++) {
            DXGI_ADAPTER_DESC about = {0};
            LUID own = ID3D12Device_GetAdapterLuid(device);
            IDXGIAdapter_GetDesc(adapter, &about);
            found = found < 0 && !memcmp(&own, &about.AdapterLuid, sizeof(own)) ? n : found;
            RELEASE(adapter);
        }
    RELEASE(device); RELEASE(factory);
    return found;
}

/* These two follow the call, since a program may try a provider, and go on without it. */
static Word with_directml(Word status, Word options, int adapter, Word preference, Word queue)
{
    if (!status) {
        LOCKED find(options)->on_directml = TRUE, find(options)->queue = (ID3D12CommandQueue *)queue;
        adapter = queue ? adapter_of((ID3D12CommandQueue *)queue) : adapter;
        record_call("directml", "nnn", (Word[]){options, adapter, preference});
    }
    return status;
}

static Word with_provider(Word status, Word options, Word name, Word keys, Word values, Word count)
{
    if (!status) {
        LOCKED find(options)->on_directml |= !_strnicmp((char *)name, "dml", 3);
        record_call("provider", "nsm", (Word[]){options, name, keys, values, count});
    }
    return status;
}

static Word cloned(Word status, Word options, Word *clone)
{
    if (!status) {
        LOCKED find(*clone)->on_directml = find(options)->on_directml, find(*clone)->queue = find(options)->queue;
        record_call("clone", "nn", (Word[]){options, *clone});
    }
    return status;
}

/* onnxruntime uploads an input as it is bound, and the program may then free it. */
static void bind_input(Word binding, Word name, Word value)
{
    LOCKED {
        Object *own = find(binding);
        Tensor *tensor = wants_feeds(find(own->number)) ? put(&own->inputs, (char *)name, value, TRUE) : NULL;
        if (tensor && tensor->data && (tensor->owned = malloc(tensor->bytes)))
            memcpy(tensor->owned, tensor->data, tensor->bytes);
        if (tensor)
            tensor->data = tensor->owned;
    }
}

static Word bound_to(Word status, Word session, Word *binding)
{
    if (!status)
        LOCKED forget(*binding), find(*binding)->number = session;
    return status;
}

/* Each hook has its slot, the first release that has that slot, and what it does. */
#define ON real[slot](SAME)
#define NOTE(name, kinds) record_call(name, kinds, (Word[]){SAME}); return ON
#define HOOKS(X) \
    X(7, 12, return open_session(slot, b, 0, 0, c, d, SAME)) \
    X(8, 12, return open_session(slot, 0, b, c, d, e, SAME)) \
    X(168, 12, return open_session(slot, b, 0, 0, c, e, SAME)) \
    X(169, 12, return open_session(slot, 0, b, c, d, f, SAME)) \
    X(95, 12, LOCKED forget(a); return ON) \
    X(9, 12, return run(slot, 0, SAME)) \
    X(260, 16, return run(slot, 0, SAME)) \
    X(133, 12, return run(slot, c, SAME)) \
    X(134, 12, return bound_to(ON, a, (Word *)b)) \
    X(135, 12, LOCKED forget(a); return ON) \
    X(136, 12, bind_input(a, b, c); return ON) \
    X(137, 12, LOCKED put(&find(a)->outputs, (char *)b, c, TRUE); return ON) \
    X(138, 12, LOCKED put(&find(a)->outputs, (char *)b, 0, TRUE); return ON) \
    X(141, 12, LOCKED clear(&find(a)->inputs); return ON) \
    X(142, 12, LOCKED clear(&find(a)->outputs); return ON) \
    X(12, 12, return cloned(ON, a, (Word *)b)) \
    X(100, 12, LOCKED forget(a); NOTE("release", "n")) \
    X(23, 12, NOTE("optimisation", "nn")) \
    X(79, 12, NOTE("denotations", "nsn")) \
    X(124, 12, NOTE("free_dims", "nsn")) \
    X(130, 12, NOTE("config", "nss")) \
    X(11, 12, NOTE("saves", "n")) \
    X(28, 12, NOTE("AddCustomOpDomain", "n")) \
    X(29, 12, NOTE("RegisterCustomOpsLibrary", "n")) \
    X(228, 14, NOTE("RegisterCustomOpsLibrary", "n")) \
    X(150, 12, NOTE("AddInitializer", "n")) \
    X(210, 12, NOTE("AddExternalInitializers", "n")) \
    X(279, 18, NOTE("AddExternalInitializersFromFilesInMemory", "n")) \
    X(305, 22, NOTE("SetEpSelectionPolicy", "n")) \
    X(283, 20, NOTE("adapter", "")) \
    X(216, 12, return with_provider(ON, a, b, c, d, e)) \
    X(304, 22, Word failed = ON; \
      return failed ? failed : with_provider(0, a, CALL(real[DEVICE_PROVIDER], *(Word *)c, 0, 0), e, f, g)) \
    X(400, 12, return with_directml(ON, a, b, 0, 0)) \
    X(401, 12, return with_directml(ON, a, -1, 0, c)) \
    X(405, 17, return with_directml(ON, a, -1, b ? *(int *)b : 0, 0))
#define DEFINE(number, first, ...) \
    static Word hook##number(ARGUMENTS) { const int slot = number; __VA_ARGS__; }
HOOKS(DEFINE)

static void replace(Function *place, Function *original, Function hook)
{
    DWORD protection;
    *original = *place;
    if (VirtualProtect(place, sizeof(*place), PAGE_READWRITE, &protection))
        *place = hook, VirtualProtect(place, sizeof(*place), protection, &protection);
}

static BOOL CALLBACK start(INIT_ONCE *once, void *unused, void **nothing)
{
    wchar_t settings[PATH], value[PATH];
    HMODULE self;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                       (wchar_t *)&__ImageBase, &self);
    GetModuleFileNameW(self, settings, PATH - 8);
    wcscat(settings, L".ini");
    GetPrivateProfileStringW(L"recorder", L"library", L"", value, PATH, settings);
    library = LoadLibraryExW(value, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    Function get_base = (Function)GetProcAddress(library, "OrtGetApiBase");
    if (!get_base)
        return TRUE;
    Function *base = (Function *)CALL(get_base, 0, 0, 0), *table, *dml = NULL;
    const char *version = (const char *)CALL(base[1], 0, 0, 0);
    int minor = version[0] == '1' ? atoi(version + 2) : 99;
    if (minor < 12 || !(table = (Function *)CALL(base[0], 12, 0, 0)))
        return TRUE;
    GetPrivateProfileStringW(L"recorder", L"limit", L"0", value, PATH, settings);
    room = _wcstoui64(value, NULL, 10);
    GetPrivateProfileStringW(L"recorder", L"folder", L"", folder, PATH - 64, settings);
    Word now;
    GetSystemTimeAsFileTime((FILETIME *)&now);
    _ui64tow(now, wcschr(wcscat(wcscpy(value, folder), L"\\"), 0), 16);
    _ui64tow(GetCurrentProcessId(), wcschr(wcscat(value, L"-"), 0), 10);
    wcscat(value, L".calls");
    journal = CreateFileW(value, GENERIC_WRITE, 7, NULL, CREATE_NEW, 0, NULL);
    if (journal == INVALID_HANDLE_VALUE)
        return TRUE;
    text("version"), text(version), end();
    memcpy(real, table, sizeof(Function) * (minor >= 22 ? DEVICE_PROVIDER + 1 : SYNC_INPUTS + 1));
    if (ASK(PROVIDER_API, "DML", minor, &dml) && dml)
        real[DML_RESOURCE] = dml[DML_RESOURCE - DML];
#define INSTALL(slot, first, ...) \
    if (minor >= first && (slot < DML || dml)) \
        replace(slot < DML ? table + slot : dml + (slot - DML), real + slot, hook##slot);
    HOOKS(INSTALL)
    return TRUE;
}

static Function exported(const char *name)
{
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    InitOnceExecuteOnce(&once, start, NULL, NULL);
    return (Function)GetProcAddress(library, name);
}

BOOL _DllMainCRTStartup(void) { return TRUE; }

Word by_index(ARGUMENTS)
{
    return with_directml(exported("OrtSessionOptionsAppendExecutionProvider_DML")(SAME), a, b, 0, 0);
}

Word by_device(ARGUMENTS)
{
    return with_directml(exported("OrtSessionOptionsAppendExecutionProviderEx_DML")(SAME), a, -1, 0, c);
}

#define X(ordinal) Word export##ordinal(ARGUMENTS) { return exported((char *)ordinal)(SAME); }
ORDINALS
