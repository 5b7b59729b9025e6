/* Reads the program's tensors, from the system's memory or from the GPU's. */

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
    CALL(real[RELEASE_SHAPE], info);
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
    ID3D12Resource *source = NULL, *copy = NULL;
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
        ASK(CREATE_MEMORY, "DML", 0, 0, 0, &memory);
    if (queue)
        kind = ID3D12CommandQueue_GetDesc(queue);
    else if (ASK(CREATE_BINDING, session->handle, &binding)) /* The queue is onnxruntime's own. */
        ASK(SYNC_INPUTS, binding), CALL(real[RELEASE_BINDING], binding);
    if (real[DML_RESOURCE] && memory && ASK(CREATE_ALLOCATOR, session->handle, memory, &allocator)
        && ASK(DML_RESOURCE, allocator, tensor->address, &source)
        && ID3D12Resource_GetDesc(source).Width >= tensor->bytes
        && OK(ID3D12Resource_GetDevice(source, &IID_ID3D12Device, (void **)&device))
        && (queue || (OK(ID3D12Device_CreateCommandQueue(device, &kind, &IID_ID3D12CommandQueue, (void **)&own))
                      && (queue = own)))
        && OK(ID3D12Device_CreateCommittedResource(device, &heap, 0, &buffer, D3D12_RESOURCE_STATE_COPY_DEST,
                                                   NULL, &IID_ID3D12Resource, (void **)&copy))
        && OK(ID3D12Device_CreateCommandAllocator(device, kind.Type, &IID_ID3D12CommandAllocator, (void **)&commands))
        && OK(ID3D12Device_CreateCommandList(device, 0, kind.Type, commands, NULL,
                                             &IID_ID3D12GraphicsCommandList, (void **)&list))
        && OK(ID3D12Device_CreateFence(device, 0, 0, &IID_ID3D12Fence, (void **)&fence))
        && (ID3D12GraphicsCommandList_CopyBufferRegion(list, copy, 0, source, 0, tensor->bytes),
            OK(ID3D12GraphicsCommandList_Close(list)))
        && (ID3D12CommandQueue_ExecuteCommandLists(queue, 1, (ID3D12CommandList **)&list),
            OK(ID3D12CommandQueue_Signal(queue, fence, 1)))
        && OK(ID3D12Fence_SetEventOnCompletion(fence, 1, NULL))
        && OK(ID3D12Resource_Map(copy, 0, NULL, &mapped))) {
        if ((tensor->data = tensor->owned = malloc(tensor->bytes)))
            memcpy(tensor->data, mapped, tensor->bytes);
        ID3D12Resource_Unmap(copy, 0, &(D3D12_RANGE){0});
    }
    RELEASE(fence); RELEASE(list); RELEASE(commands); RELEASE(copy);
    RELEASE(own); RELEASE(device); RELEASE(source);
    if (allocator)
        CALL(real[RELEASE_ALLOCATOR], allocator);
}
