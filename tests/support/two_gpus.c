/* A dxgi.dll for the Wine host that lists its one GPU twice. The second is the faster, or is WARP.
 *
 * Wine's own DLL does the work, under another name.
 */
#define COBJMACROS
#define INITGUID
#include <stdarg.h>
#include <string.h>
#include <windef.h>
#include <winbase.h>
#include <winnls.h>
#include <dxgi1_6.h>

static const GUID SECOND = {0x2d3f7a10};
static IDXGIFactory6Vtbl factory_methods;
static IDXGIAdapter1Vtbl adapter_methods;

static void replace_method(const void *slot, void *method)
{
    DWORD protection;
    VirtualProtect((void *)slot, sizeof(method), PAGE_READWRITE, &protection);
    *(void **)slot = method;
}

static HRESULT STDMETHODCALLTYPE describe1(IDXGIAdapter1 *adapter, DXGI_ADAPTER_DESC1 *about)
{
    HRESULT result = adapter_methods.GetDesc1(adapter, about);
    if (SUCCEEDED(IDXGIAdapter1_GetPrivateData(adapter, &SECOND, &(UINT){1}, (char[1]){0}))) {
        MultiByteToWideChar(CP_ACP, 0, "Second GPU", -1, about->Description, 128);
        about->DeviceId++, about->AdapterLuid.HighPart = 2;
#ifdef WARP
        about->VendorId = 0x1414, about->DeviceId = 0x8C, about->Flags = DXGI_ADAPTER_FLAG_SOFTWARE;
#endif
    }
    return result;
}

static HRESULT STDMETHODCALLTYPE describe(IDXGIAdapter1 *adapter, DXGI_ADAPTER_DESC *about)
{
    DXGI_ADAPTER_DESC1 whole;
    HRESULT result = describe1(adapter, &whole);
    memcpy(about, &whole, sizeof(*about));
    return result;
}

static HRESULT STDMETHODCALLTYPE by_index(IDXGIFactory6 *factory, UINT index, IDXGIAdapter1 **adapter)
{
    HRESULT result = factory_methods.EnumAdapters1(factory, index > 1 ? 99 : 0, adapter);
    if (SUCCEEDED(result) && index)
        IDXGIAdapter1_SetPrivateData(*adapter, &SECOND, 1, "");
    if (SUCCEEDED(result) && !adapter_methods.Release) {
        adapter_methods = *(*adapter)->lpVtbl;
        replace_method(&(*adapter)->lpVtbl->GetDesc, describe);
        replace_method(&(*adapter)->lpVtbl->GetDesc1, describe1);
    }
    return result;
}

static HRESULT STDMETHODCALLTYPE by_preference(IDXGIFactory6 *factory, UINT index, DXGI_GPU_PREFERENCE wish,
                                               REFIID iid, void **adapter)
{
    BOOL is_reversed = wish == DXGI_GPU_PREFERENCE_HIGH_PERFORMANCE && index < 2;
    return by_index(factory, is_reversed ? !index : index, (IDXGIAdapter1 **)adapter);
}

static HRESULT STDMETHODCALLTYPE by_luid(IDXGIFactory6 *factory, LUID luid, REFIID iid, void **adapter)
{
    return by_index(factory, luid.HighPart == 2, (IDXGIAdapter1 **)adapter);
}

HRESULT WINAPI CreateDXGIFactory2(UINT flags, REFIID iid, void **factory)
{
    HMODULE wines = LoadLibraryA("\\\\?\\unix\\run\\setup\\wine-dxgi.dll");
    __typeof__(CreateDXGIFactory1) *create = (void *)GetProcAddress(wines, "CreateDXGIFactory1");
    HRESULT result = create(iid, factory);
    if (SUCCEEDED(result) && !factory_methods.Release) {
        const IDXGIFactory6Vtbl *methods = (*(IDXGIFactory6 **)factory)->lpVtbl;
        factory_methods = *methods;
        replace_method(&methods->EnumAdapters, by_index);
        replace_method(&methods->EnumAdapters1, by_index);
        replace_method(&methods->EnumAdapterByLuid, by_luid);
        replace_method(&methods->EnumAdapterByGpuPreference, by_preference);
    }
    return result;
}

HRESULT WINAPI CreateDXGIFactory1(REFIID iid, void **factory) { return CreateDXGIFactory2(0, iid, factory); }
HRESULT WINAPI CreateDXGIFactory(REFIID iid, void **factory) { return CreateDXGIFactory2(0, iid, factory); }
