/* Records what the program sets on its session options. */

/* In `kinds`, "s" is a string, "n" a number, and "m" the three arguments of a mapping. */
static void record_call(const char *name, const char *kinds, const Word *given)
{
    LOCKED {
        for (begin(&calls, name); *kinds; kinds++, given++)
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
        adapter = queue ? adapter_of((ID3D12CommandQueue *)queue) : adapter;
        LOCKED {
            Object *own = find(options);
            own->on_directml = TRUE, own->queue = (ID3D12CommandQueue *)queue;
        }
        record_call("directml", "nnnn", (Word[]){options, adapter, preference, queue});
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
        LOCKED {
            Object *own = find(*clone), *from = find(options);
            own->on_directml = from->on_directml, own->queue = from->queue;
        }
        record_call("clone", "nn", (Word[]){options, *clone});
    }
    return status;
}
