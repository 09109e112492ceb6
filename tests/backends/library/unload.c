/* Loads and frees net.dll, with one thread and then with two. */
#undef NDEBUG
#include <assert.h>
#include <windows.h>

#include "net.h"

static HMODULE library;
#define CALL(name) ((__typeof__(name) *)(void (*)(void))GetProcAddress(library, #name))

static void use(int threads, int64_t steps)
{
    static const int64_t tokens[2000];
    const float point = 0.5f;
    const int64_t one = 1;
    const net_tensor given[] = {{tokens, 1, &steps}, {&point, 1, &one}};
    net_tensor taken[2];
    net_model *model;
    assert((library = LoadLibraryA("net.dll")));
    assert(!CALL(net_create)(&model) && !CALL(net_set_threads)(model, threads));
    assert(!CALL(net_run_tensors)(model, given, taken) && taken[0].shape[0] == steps - NET_DELAY);
    CALL(net_destroy)(model);
    assert(FreeLibrary(library));
}

int main(void)
{
    DWORD_PTR own, all;
    const DWORD first = TlsAlloc();
    TlsFree(first);
    for (int round = 0; round < 3; round++) use(1, 2);
    assert(!GetModuleHandleA("net.dll") && TlsAlloc() == first);
    /* A library that has workers stays loaded, since they could not be ended. */
    use(2, 2000);
    GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
    assert(!GetModuleHandleA("net.dll") == !(own & (own - 1)));
    return 0;
}
