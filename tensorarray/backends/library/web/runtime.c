/* What every WebAssembly module needs of a C library: a heap, and a wide multiplication.
 *
 * The heap is first fit, from a list of the free blocks in address order. Blocks are joined as they
 * are freed, since the memory never shrinks. */
#include <stddef.h>
#include <stdint.h>

#define PAGE 65536
#define MOST_PAGES 65535 /* One short of all, so that no block's end wraps round to 0. */

typedef struct block {
    _Alignas(16) size_t bytes; /* With this head. */
    struct block *next;
} block;

static block *first_free;
static char *untouched; /* From here on, memory is as zero as when it was grown. */

static block *end_of(block *own)
{
    return (block *)((char *)own + own->bytes);
}

void free(void *data)
{
    if (!data) return;
    block *own = (block *)data - 1, *before = NULL, **link = &first_free;
    for (; *link && *link < own; link = &before->next) before = *link;
    own->next = *link;
    *link = own;
    if (end_of(own) == own->next) *own = (block){own->bytes + own->next->bytes, own->next->next};
    if (before && end_of(before) == own) *before = (block){before->bytes + own->bytes, own->next};
}

/* Makes the last free block this large, and returns whether the engine allowed it. */
static int grow(size_t bytes)
{
    const size_t had = __builtin_wasm_memory_size(0);
    block *last = first_free, *top = (block *)(had * PAGE);
    while (last && last->next) last = last->next;
    const int extends = last && end_of(last) == top;
    const size_t pages = (bytes - (extends ? last->bytes : 0) - 1) / PAGE + 1;
    if (pages > MOST_PAGES - had || __builtin_wasm_memory_grow(0, pages) == SIZE_MAX) return 0;
    if (extends) last->bytes += pages * PAGE;
    else *top = (block){pages * PAGE, NULL}, *(last ? &last->next : &first_free) = top;
    return 1;
}

void *malloc(size_t count)
{
    if (count > (size_t)MOST_PAGES * PAGE) return NULL;
    const size_t bytes = (count + 2 * sizeof(block) - 1) & -sizeof(block);
    do {
        for (block **link = &first_free, *own; (own = *link); link = &own->next) {
            if (own->bytes < bytes) continue;
            const block rest = {own->bytes - bytes, own->next};
            own->bytes = bytes;
            if (rest.bytes) *(*link = end_of(own)) = rest;
            else *link = rest.next;
            char *const reached = (char *)(end_of(own) + 1); /* With the next head. */
            if (reached > untouched) untouched = reached;
            return own + 1;
        }
    } while (grow(bytes));
    return NULL;
}

/* Pages that are never written take no real memory, so new ones are not cleared. */
void *calloc(size_t count, size_t size)
{
    size_t bytes;
    char *const clean = untouched;
    char *const data = __builtin_mul_overflow(count, size, &bytes) ? NULL : malloc(bytes);
    if (data && data < clean) {
        const size_t used = (size_t)(clean - data);
        __builtin_memset(data, 0, used < bytes ? used : bytes);
    }
    return data;
}

/* LLVM calls this to learn whether a product of two sizes overflows. */
unsigned __int128 __multi3(unsigned __int128 x, unsigned __int128 y)
{
    const volatile uint64_t a = (uint32_t)x; /* Or LLVM knows the sum, and calls this for it. */
    const uint64_t b = (uint64_t)x >> 32, c = (uint32_t)y, d = (uint64_t)y >> 32;
    const uint64_t first = b * c + (a * c >> 32), second = a * d + (uint32_t)first;
    const uint64_t outer = (uint64_t)(x >> 64) * (uint64_t)y + (uint64_t)x * (uint64_t)(y >> 64);
    const uint64_t high = b * d + (first >> 32) + (second >> 32) + outer;
    return (unsigned __int128)high << 64 | (uint64_t)x * (uint64_t)y;
}
