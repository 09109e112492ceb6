/* Starts a C program on QEMU's Cortex-M4 board, mps2-an386. Its output goes to the terminal. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

extern char data_in_flash[], data_start[], data_end[], zeros_end[], stack_top[];
void initialise_monitor_handles(void);
int main(void);

void start(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 15u << 20; /* Turns on the floating-point unit. */
    __asm__ volatile("dsb\nisb");
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start));
    memset(data_end, 0, (size_t)(zeros_end - data_end));
    initialise_monitor_handles();
    exit(main());
}

static void fault(void) { _Exit(99); }

void _fini(void) {}

__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*handlers[3])(void);
} vectors = {stack_top, {start, fault, fault}};
