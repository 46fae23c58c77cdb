/* A port for tests on the host. As a library, its flash is the test's. As a program, it serves stdin. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "risfleet.h"

static rf_board board = {.name = "risfleet emulator"};

void rf_port_show(const uint8_t *pattern) { (void)pattern; }

#ifdef AS_PROGRAM

/* Each slot is an allocation of its own, so that the sanitiser sees any access outside it. */
static uint8_t *slots[2];

void rf_port_send(uint8_t byte) { putchar(byte); }

void rf_port_erase(unsigned slot) { memset(slots[slot], 0xFF, board.slot_bytes); }

void rf_port_program(unsigned slot, uint32_t offset, const uint8_t word[RF_WORD_BYTES]) {
    for (unsigned i = 0; i < RF_WORD_BYTES; i++) {
        if (offset % RF_WORD_BYTES || slots[slot][offset + i] != 0xFF) abort();
        slots[slot][offset + i] = word[i];
    }
}

int main(int count, char **arguments) {
    board.slot_bytes = (uint32_t)atoi(arguments[count - 1]);
    board.surface = (rf_surface){16, 16, 1};
    board.any_surface = true;
    for (unsigned slot = 0; slot < 2; slot++) board.slots[slot] = slots[slot] = calloc(board.slot_bytes, 1);
    rf_start(&board);
    for (int byte; (byte = getchar()) != EOF;) rf_receive((uint8_t)byte);
    return 0;
}

#else

static void (*erase)(unsigned), (*program)(unsigned, uint32_t, const uint8_t *);
static uint8_t sent[1 << 16];
static uint32_t sent_bytes;

void rf_port_send(uint8_t byte) { sent[sent_bytes++ % sizeof sent] = byte; }

void rf_port_erase(unsigned slot) { erase(slot); }

void rf_port_program(unsigned slot, uint32_t offset, const uint8_t word[RF_WORD_BYTES]) {
    program(slot, offset, word);
}

void power_up(const uint8_t *flash, uint32_t slot_bytes, const uint16_t surface[4],
              void (*on_erase)(unsigned), void (*on_program)(unsigned, uint32_t, const uint8_t *)) {
    board.slots[0] = flash;
    board.slots[1] = flash + slot_bytes;
    board.slot_bytes = slot_bytes;
    board.surface = (rf_surface){surface[0], surface[1], surface[2]};
    board.any_surface = surface[3];
    erase = on_erase;
    program = on_program;
    rf_start(&board);
}

const char *exchange(const uint8_t *data, uint32_t count) {
    sent_bytes = 0;
    while (count--) rf_receive(*data++);
    rf_port_send(0);
    return (const char *)sent;
}

#endif
