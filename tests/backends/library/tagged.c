/* For a program that is linked with --wrap. As on Android, the top byte of an address is a tag. */
#include <stdint.h>
#include <stdlib.h>

void *__real_malloc(size_t), *__real_calloc(size_t, size_t), __real_free(void *);
static const uintptr_t tag = (uintptr_t)0xb4 << 56;

static void *tagged(void *block)
{
    return block ? (void *)((uintptr_t)block | tag) : NULL;
}

void *__wrap_malloc(size_t size)
{
    return tagged(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return tagged(__real_calloc(count, size));
}

void __wrap_free(void *block)
{
    if (block && ((uintptr_t)block & tag) != tag) abort();
    __real_free((void *)((uintptr_t)block & ~tag));
}
