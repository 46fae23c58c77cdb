/* QEMU's mps2-an386, a Cortex-M4. It has no flash and no surface: a file mapped as RAM stands in for
 * the one and describes the other. firmware_sim/flash_file.py writes the file's label. */
#include "risfleet.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_CLEAR_INTERRUPT REGISTER(0x4000400C)
#define UART_DIVIDER REGISTER(0x40004010)
#define NVIC_ENABLE REGISTER(0xE000E100)
#define NVIC_CLEAR_PENDING REGISTER(0xE000E280)

enum { TX_FULL = 1, RX_FULL = 2 };                   /* UART_STATE */
enum { TX_ON = 1, RX_ON = 2, RX_INTERRUPT_ON = 8 }; /* UART_CONTROL */
enum { RX_INTERRUPT = 2, RX_IRQ_MASK = 1 };

typedef struct {
    char magic[16];
    uint32_t slot_bytes;
    rf_surface surface;
    uint16_t any_surface;
} file_label;

/* QEMU wakes a thread for each byte that its UART receives. So a host that shares the file may put its
 * bytes in this ring instead, as a DMA controller would, and send only a zero to wake us. */
typedef struct {
    uint32_t written, taken;
    uint8_t bytes[1 << 16];
} receive_ring;

#define LABEL ((const file_label *)0x21000000)
#define SHOWN ((volatile uint8_t *)0x21000800)
#define FIRST_SLOT ((uint8_t *)0x21001000)
#define RING ((volatile receive_ring *)0x21F00000)

static uint8_t *slot_start(unsigned slot) { return FIRST_SLOT + slot * LABEL->slot_bytes; }

void rf_port_send(uint8_t byte) {
    while (UART_STATE & TX_FULL) continue;
    UART_DATA = byte;
}

void rf_port_erase(unsigned slot) {
    volatile uint8_t *flash = slot_start(slot);
    for (uint32_t left = LABEL->slot_bytes; left; left--) *flash++ = 0xFF;
}

/* As in real flash, programming can only clear bits. */
void rf_port_program(unsigned slot, uint32_t offset, const uint8_t word[RF_WORD_BYTES]) {
    volatile uint8_t *flash = slot_start(slot) + offset;
    for (unsigned i = 0; i < RF_WORD_BYTES; i++) flash[i] &= word[i];
}

/* An emulated meter sees the pattern through the file. */
void rf_port_show(const uint8_t *pattern) {
    for (unsigned i = 0; i < RF_PATTERN_BYTES; i++) SHOWN[i] = pattern[i];
}

static void receive(uint8_t byte) {
    if (byte) {
        rf_receive(byte);
        return;
    }
    for (; RING->taken != RING->written; RING->taken++)
        rf_receive(RING->bytes[RING->taken % sizeof RING->bytes]);
}

int main(void) {
    const rf_board board = {
        .name = "mps2-an386",
        .slots = {slot_start(0), slot_start(1)},
        .slot_bytes = LABEL->slot_bytes,
        .surface = LABEL->surface,
        .any_surface = LABEL->any_surface,
    };
    /* A masked interrupt is never taken, but still ends WFI. */
    __asm__ volatile("cpsid i");
    NVIC_ENABLE = RX_IRQ_MASK;
    UART_DIVIDER = 25000000 / 115200;
    UART_CONTROL = TX_ON | RX_ON | RX_INTERRUPT_ON;
    (void)UART_DATA; /* makes QEMU deliver what arrived before the receiver was on */
    rf_start(&board);
    for (;;) {
        while (UART_STATE & RX_FULL) receive((uint8_t)UART_DATA);
        UART_CLEAR_INTERRUPT = RX_INTERRUPT;
        NVIC_CLEAR_PENDING = RX_IRQ_MASK;
        if (!(UART_STATE & RX_FULL)) __asm__ volatile("wfi");
    }
}
