/* For scripted.c on a Cortex-M4: gives it blocks, and watches what the library does around them. */
#include <assert.h>

enum { MARGIN = 256, PAINT = 0x5A, DEPTH = 2 * NET_STACK_BYTES };
static struct {
    unsigned char before[MARGIN];
    net_block block;
    unsigned char after[MARGIN];
} places[2];
static int turn;

static void check_margins(void)
{
    for (int k = 0; k < 2 * MARGIN; k++)
        assert(places[k % 2].before[k / 2] == PAINT && places[k % 2].after[k / 2] == PAINT);
}

/* Makes a call on a painted stack, with a value in r9 that it must put back. */
#define WATCHED(call)                                                                  \
    __extension__({                                                                    \
        volatile unsigned char *top;                                                   \
        uint32_t used = DEPTH, kept;                                                   \
        __asm__ volatile("mov %0, sp\nmov r9, #77" : "=r"(top));                       \
        for (int at = 1; at <= DEPTH; at++) top[-at] = PAINT;                          \
        const int result = (call);                                                     \
        __asm__ volatile("mov %0, r9" : "=r"(kept));                                   \
        while (top[-(int)used] == PAINT) used--;                                       \
        assert(kept == 77 && used <= NET_STACK_BYTES);                                 \
        check_margins();                                                               \
        result;                                                                        \
    })

static int create(net_model **model)
{
    char *const block = (char *)&places[0].block;
    memset(places, PAINT, sizeof places);
    assert(net_create_in(block, NET_BLOCK_BYTES - 1, model) == NET_NO_MEMORY && !*model);
    assert(net_create_in(block + 4, NET_BLOCK_BYTES, model) == NET_MISUSED && !*model);
    assert(net_create_in(NULL, NET_BLOCK_BYTES, model) == NET_MISUSED);
    assert(*block == PAINT && strstr(net_error(*model), "block"));
    return WATCHED(net_create_in(block, NET_BLOCK_BYTES, model));
}

static int clone(net_model *model, net_model **copy)
{
    char *const old = (char *)&places[turn].block, *const new = (char *)&places[!turn].block;
    assert(net_clone_in(model, new, 8, copy) == NET_NO_MEMORY);
    assert(net_clone_in(model, new + 1, NET_BLOCK_BYTES, copy) == NET_MISUSED);
    assert(net_clone_in(model, old, NET_BLOCK_BYTES, copy) == NET_MISUSED);
    const int status = WATCHED(net_clone_in(model, new, NET_BLOCK_BYTES, copy));
    net_destroy(model);
    memset(old, PAINT, NET_BLOCK_BYTES); /* So the copy can depend on nothing in it. */
    turn = !turn;
    return status;
}
