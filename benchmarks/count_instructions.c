/* The QEMU port with another main: prints the timer ticks of a known loop, and of the model in slot 0. */
#define main serve_for_ever
#include "../firmware/ports/mps2-an386.c"
#undef main
#include "core.h"

#define TIMER_CONTROL REGISTER(0x40000000)
#define TIMER_VALUE REGISTER(0x40000004)

static void print_hex(uint32_t value) {
    for (int shift = 28; shift >= 0; shift -= 4)
        rf_port_send((uint8_t)"0123456789abcdef"[value >> shift & 15]);
    rf_port_send('\n');
}

int main(void) {
    static const rf_board board = {.any_surface = true};
    rf_model model = rf_image_open(slot_start(0), LABEL->slot_bytes, &board);
    rf_ranking ranking;
    UART_DIVIDER = 16;
    UART_CONTROL = TX_ON;
    TIMER_VALUE = UINT32_MAX;
    TIMER_CONTROL = 1;

    uint32_t turns = 500000, before = TIMER_VALUE;
    __asm__ volatile(".syntax unified\n1: subs %0, 1\nbne 1b" : "+l"(turns) : : "cc");
    print_hex(before - TIMER_VALUE);

    rf_load_levels(&model, slot_start(1));
    before = TIMER_VALUE;
    rf_run(&model, &ranking, NULL);
    print_hex(before - TIMER_VALUE);
    print_hex(ranking.digest);
    return 0;
}
