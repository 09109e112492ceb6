/* For the linker's --wrap: each block ends at a page that faults. AddressSanitizer sees only what
 * the library asks of the C library, and this catches its own machine code. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096, MOST_BYTES = 1 << 28 };

void *__wrap_malloc(size_t size)
{
    const size_t own = (size + 15) & ~(size_t)15, inner = (own + 16 + PAGE - 1) / PAGE * PAGE;
    if (size > MOST_BYTES) return NULL;
    char *start = mmap(NULL, inner + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start += PAGE, inner, PROT_READ | PROT_WRITE)) return NULL;
    memset(start, 0xA5, inner);
    *(size_t *)start = inner;
    return start + inner - own;
}

void *__wrap_calloc(size_t count, size_t size)
{
    void *block = __wrap_malloc(count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

void __wrap_free(void *block)
{
    char *start = (char *)(((uintptr_t)block - 16) / PAGE * PAGE);
    if (block) munmap(start - PAGE, *(size_t *)start + 2 * PAGE);
}
