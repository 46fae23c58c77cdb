/* The risfleet core as a port sees it: two functions to call and four to supply. */
#ifndef RISFLEET_H
#define RISFLEET_H

#include <stdbool.h>
#include <stdint.h>

#define RF_WORD_BYTES 8u      /* flash is programmed in aligned words of this size, each once an erase */
#define RF_PATTERN_BYTES 512u /* rows * columns * bits may not pass 8 times this */

typedef struct {
    uint16_t rows, columns, bits;
} rf_surface;

typedef struct {
    const char *name;
    const uint8_t *slots[2]; /* memory-mapped, aligned to 8 bytes, and erased independently */
    uint32_t slot_bytes;     /* a multiple of 8, from 1 kB to 8 MB */
    rf_surface surface;
    bool any_surface; /* for emulators: the surface takes the shape of the running model's patterns */
} rf_board;

/* Call once at power-up. `board` must live for ever. */
void rf_start(const rf_board *board);

/* Call with each received byte, outside interrupts. Commands run and reply inside this call. */
void rf_receive(uint8_t byte);

/* Send one byte, waiting for room if need be. */
void rf_port_send(uint8_t byte);

/* Set every byte of a slot to 0xFF, and return when that is done; the host waits 4 s before it asks again.
 * The core reads flash back, so neither call reports failure. */
void rf_port_erase(unsigned slot);

/* Program one word of a slot. */
void rf_port_program(unsigned slot, uint32_t offset, const uint8_t word[RF_WORD_BYTES]);

/* Set the elements: `bits` for each, row by row from the top left as seen from the front, most
 * significant bit first. */
void rf_port_show(const uint8_t *pattern);

#endif
