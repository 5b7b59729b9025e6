/* What is known of the program's options, sessions, bindings and models, by their handles. */

enum { MOST_RANK = 32 };

typedef struct {
    char *name;
    Word type, rank, shape[MOST_RANK], bytes, address;
    BOOL on_gpu;
    void *data, *owned; /* `data` is NULL until the tensor is readable. */
} Tensor;

typedef struct { Tensor *items; Word count; } Tensors;

typedef struct Object {
    Word handle, number;
    BOOL on_directml;
    ID3D12CommandQueue *queue;
    Word running, most_running, most_in_process;
    Word runs, output_bytes, last_thread, changes_of_thread;
    Tensors inputs, outputs;
    struct Object *next;
} Object;

static Object *objects;

/* One that can't be allocated is left out of the record. */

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
