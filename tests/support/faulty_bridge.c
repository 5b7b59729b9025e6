/* The Wine host's bridge, with the faults of a GPU that the host's file "faults" asks for:
 *
 *   GROUPS BYTES SHADER...
 *
 * The device is lost when one job has more groups of threads, a larger buffer is refused, and each shader
 * with one of those hashes does nothing. 0 is no limit. The hash of each shader goes to stderr.
 */
#include <stdio.h>
#define D3D12CreateDevice healthy_device
#include "d3d12.c"
#undef D3D12CreateDevice

enum { MOST = 256 };
static unsigned long long most_groups, most_bytes, wrong_hashes[MOST];
static void *wrong_pipelines[MOST], *lists[MOST];
static unsigned groups[MOST], closed[MOST], is_wrong[MOST], wrong_count;
static BOOL is_lost;
static ID3D12Device5Vtbl device_methods;
static ID3D12GraphicsCommandListVtbl list_methods;
static ID3D12CommandQueueVtbl queue_methods;

static int place_of(void *list)
{
    static unsigned next;
    for (int n = 0; n < MOST; n++)
        if (lists[n] == list)
            return n;
    lists[next % MOST] = list, groups[next % MOST] = 0;
    return next++ % MOST;
}

static void STDMETHODCALLTYPE set_pipeline(ID3D12GraphicsCommandList *list, ID3D12PipelineState *pipeline)
{
    is_wrong[place_of(list)] = FALSE;
    for (unsigned n = 0; n < wrong_count; n++)
        is_wrong[place_of(list)] |= wrong_pipelines[n] == pipeline;
    list_methods.SetPipelineState(list, pipeline);
}

static void STDMETHODCALLTYPE dispatch(ID3D12GraphicsCommandList *list, UINT x, UINT y, UINT z)
{
    groups[place_of(list)] += x * y * z;
    if (!is_wrong[place_of(list)])
        list_methods.Dispatch(list, x, y, z);
}

static HRESULT STDMETHODCALLTYPE close_list(ID3D12GraphicsCommandList *list)
{
    closed[place_of(list)] = groups[place_of(list)], groups[place_of(list)] = 0;
    return list_methods.Close(list);
}

static HRESULT STDMETHODCALLTYPE create_list(ID3D12Device5 *device, UINT nodes, D3D12_COMMAND_LIST_TYPE type,
                                             ID3D12CommandAllocator *allocator, ID3D12PipelineState *first,
                                             REFIID iid, void **list)
{
    HRESULT result = device_methods.CreateCommandList(device, nodes, type, allocator, first, iid, list);
    if (SUCCEEDED(result) && !list_methods.Close) {
        const ID3D12GraphicsCommandListVtbl *methods = (*(ID3D12GraphicsCommandList **)list)->lpVtbl;
        list_methods = *methods;
        replace_method(&methods->SetPipelineState, set_pipeline);
        replace_method(&methods->Dispatch, dispatch);
        replace_method(&methods->Close, close_list);
    }
    return result;
}

static void STDMETHODCALLTYPE execute(ID3D12CommandQueue *queue, UINT count, ID3D12CommandList *const *jobs)
{
    for (UINT n = 0; n < count; n++)
        is_lost |= most_groups && closed[place_of(jobs[n])] > most_groups;
    queue_methods.ExecuteCommandLists(queue, count, jobs);
}

static HRESULT STDMETHODCALLTYPE create_queue(ID3D12Device5 *device, const D3D12_COMMAND_QUEUE_DESC *about,
                                              REFIID iid, void **queue)
{
    HRESULT result = device_methods.CreateCommandQueue(device, about, iid, queue);
    if (SUCCEEDED(result) && !queue_methods.Release) {
        queue_methods = *(*(ID3D12CommandQueue **)queue)->lpVtbl;
        replace_method(&(*(ID3D12CommandQueue **)queue)->lpVtbl->ExecuteCommandLists, execute);
    }
    return result;
}

static HRESULT STDMETHODCALLTYPE create_shader(ID3D12Device5 *device, const D3D12_COMPUTE_PIPELINE_STATE_DESC *about,
                                               REFIID iid, void **pipeline)
{
    unsigned long long hash = 1;
    for (size_t n = 0; n < about->CS.BytecodeLength; n++)
        hash = (hash ^ ((const uint8_t *)about->CS.pShaderBytecode)[n]) * 0x100000001b3;
    fprintf(stderr, "shader %llu\n", hash);
    HRESULT result = device_methods.CreateComputePipelineState(device, about, iid, pipeline);
    for (unsigned n = 0; SUCCEEDED(result) && n < wrong_count; n++)
        if (wrong_pipelines[n] == *pipeline) /* That one has been freed. */
            wrong_pipelines[n] = wrong_pipelines[--wrong_count];
    for (int n = 0; SUCCEEDED(result) && n < MOST && wrong_count < MOST; n++)
        if (wrong_hashes[n] == hash)
            wrong_pipelines[wrong_count++] = *pipeline;
    return result;
}

static HRESULT STDMETHODCALLTYPE create_buffer(ID3D12Device5 *device, const D3D12_HEAP_PROPERTIES *heap,
                                               D3D12_HEAP_FLAGS flags, const D3D12_RESOURCE_DESC *about,
                                               D3D12_RESOURCE_STATES state, const D3D12_CLEAR_VALUE *value,
                                               REFIID iid, void **buffer)
{
    if (most_bytes && heap->Type == D3D12_HEAP_TYPE_DEFAULT && about->Width > most_bytes)
        return E_OUTOFMEMORY;
    return device_methods.CreateCommittedResource(device, heap, flags, about, state, value, iid, buffer);
}

static HRESULT STDMETHODCALLTYPE removed_reason(ID3D12Device5 *device)
{
    return is_lost ? DXGI_ERROR_DEVICE_HUNG : S_OK;
}

HRESULT WINAPI faulty_device(IUnknown *adapter, D3D_FEATURE_LEVEL level, REFIID iid, void **device)
{
#ifdef TWO_GPUS /* Of those that two_gpus.c lists, the first is broken. GenAI asks each for a device. */
    if (device && adapter_luid(adapter).HighPart != 2)
        return getenv("GENAI") ? create_device(adapter, level, iid, device) : DXGI_ERROR_DEVICE_REMOVED;
#endif
    HRESULT result = healthy_device(adapter, level, iid, device);
    FILE *faults;
    if (SUCCEEDED(result) && device && !device_methods.Release && (faults = fopen("/run/setup/faults", "r"))) {
        const ID3D12Device5Vtbl *methods = (*(ID3D12Device5 **)device)->lpVtbl;
        if (fscanf(faults, "%llu %llu", &most_groups, &most_bytes) == 2)
            for (int n = 0; n < MOST && fscanf(faults, "%llu", &wrong_hashes[n]) == 1; n++)
                continue;
        fclose(faults);
        device_methods = *methods;
        replace_method(&methods->CreateCommandQueue, create_queue);
        replace_method(&methods->CreateCommandList, create_list);
        replace_method(&methods->CreateComputePipelineState, create_shader);
        replace_method(&methods->CreateCommittedResource, create_buffer);
        replace_method(&methods->GetDeviceRemovedReason, removed_reason);
    }
    return result;
}
