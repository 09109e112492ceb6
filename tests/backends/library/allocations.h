/* For a program that is linked with --wrap: it counts allocations, and can make one fail. */
#include <stddef.h>

void *__real_malloc(size_t), *__real_calloc(size_t, size_t);
static _Thread_local long allocations, failing = -1;

void *__wrap_malloc(size_t size)
{
    return allocations++ == failing ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return allocations++ == failing ? NULL : __real_calloc(count, size);
}
