/* The STM32F446 of the OpenSourceRIS board. THIS PORT HAS NOT RUN ON SILICON: see docs/stm32f446.md.
 *
 * Pins are from the board's schematic (github.com/mheinri/OpenSourceRIS). The chip stays on the
 * 16 MHz clock that it starts with, where flash needs no wait states and its caches stay off.
 *
 *   PA9, PA10               USART1, 115200 8N1, to the USB bridge. RTS (PA12) stays asserted; CTS is ignored.
 *   PC2-12, PB1-2, PB4-6    Data for columns 1 to 16
 *   PC0, PC1                Shift clock and latch
 *   PB12, PA7               The blue LED; the Bluetooth module, held in reset
 *   Flash sectors 0; 4, 5   The firmware; two slots of 64 kB
 */
#include "risfleet.h"

typedef volatile struct {
    uint32_t mode, type, speed, pull, in, out, set_reset, lock, function_low, function_high;
} gpio;

typedef volatile struct {
    uint32_t status, data, divider, control;
} usart;

typedef volatile struct {
    uint32_t access, key, option_key, status, control;
} flash_interface;

#define GPIOA ((gpio *)0x40020000)
#define GPIOB ((gpio *)0x40020400)
#define GPIOC ((gpio *)0x40020800)
#define USART1 ((usart *)0x40011000)
#define FLASH ((flash_interface *)0x40023C00)
#define RCC_AHB1ENR (*(volatile uint32_t *)0x40023830)
#define RCC_APB2ENR (*(volatile uint32_t *)0x40023844)

#define CLOCK_HZ 16000000u
#define BAUD 115200u
#define SIDE 16u

enum { RCC_GPIO_ABC = 7, RCC_USART1 = 1 << 4 };
enum { MODE_OUTPUT = 1, MODE_FUNCTION = 2, FUNCTION_USART1 = 7, SPEED_HIGHEST = 3 };
enum { USART_RXNE = 1 << 5, USART_TXE = 1 << 7, USART_RE = 1 << 2, USART_TE = 1 << 3, USART_UE = 1 << 13 };
enum { FLASH_PG = 1, FLASH_SER = 2, FLASH_SECTOR_SHIFT = 3, FLASH_32_BITS = 2 << 8, FLASH_START = 1 << 16 };
enum { FLASH_ERRORS = 0x1F2, FLASH_BUSY = 1 << 16 };
#define FLASH_LOCK 0x80000000u
#define FIRST_SLOT_SECTOR 4u

typedef struct {
    gpio *port;
    unsigned number;
} pin;

static const pin SHIFT = {GPIOC, 0}, LATCH = {GPIOC, 1}, BLUE_LED = {GPIOB, 12}, BLUETOOTH_RUN = {GPIOA, 7};
static const pin TX = {GPIOA, 9}, RX = {GPIOA, 10}, NOT_READY = {GPIOA, 12};

/* Each column is a chain of two 74HC595s. Left to right, seen from the front: */
static const pin COLUMNS[SIDE] = {
    {GPIOC, 2},  {GPIOC, 3},  {GPIOC, 4},  {GPIOC, 5}, {GPIOC, 6}, {GPIOC, 7}, {GPIOC, 8}, {GPIOC, 9},
    {GPIOC, 10}, {GPIOC, 11}, {GPIOC, 12}, {GPIOB, 1}, {GPIOB, 2}, {GPIOB, 4}, {GPIOB, 5}, {GPIOB, 6},
};

/* Sector 5 is twice this size. These two sectors exist on both the 256 kB and the 512 kB part. */
static const rf_board BOARD = {
    .name = "OpenSourceRIS STM32F446",
    .slots = {(const uint8_t *)0x08010000, (const uint8_t *)0x08020000},
    .slot_bytes = 0x10000,
    .surface = {SIDE, SIDE, 1},
};

static void drive(pin p, bool high) { p.port->set_reset = 1u << (p.number + (high ? 0 : 16)); }

static void set_mode(pin p, uint32_t mode) {
    p.port->mode = (p.port->mode & ~(3u << 2 * p.number)) | mode << 2 * p.number;
}

static void make_output(pin p, bool high) {
    drive(p, high);
    set_mode(p, MODE_OUTPUT);
}

/* At a pin's first and slowest speed, a clock's edge can be too gentle for a 74HC595 at the end of a long
 * track, which may then shift twice. The stock firmware uses the highest speed as well. */
static void make_panel_line(pin p) {
    p.port->speed |= (uint32_t)SPEED_HIGHEST << 2 * p.number;
    make_output(p, false);
}

static void give_to_usart(pin p) {
    p.port->function_high |= (uint32_t)FUNCTION_USART1 << 4 * (p.number - 8);
    set_mode(p, MODE_FUNCTION);
}

/* At least 2 us, for edges that cross the whole panel. */
static void settle(void) {
    for (volatile unsigned i = 0; i < 8; i++) continue;
}

static void pulse(pin p) {
    settle();
    drive(p, true);
    settle();
    drive(p, false);
    settle();
}

/* The top row is shifted first. All elements change together, at the latch. */
void rf_port_show(const uint8_t *pattern) {
    for (unsigned element = 0; element < SIDE * SIDE; element++) {
        drive(COLUMNS[element % SIDE], pattern[element / 8] >> (7 - element % 8) & 1);
        if (element % SIDE == SIDE - 1) pulse(SHIFT);
    }
    pulse(LATCH);
}

void rf_port_send(uint8_t byte) {
    while (!(USART1->status & USART_TXE)) continue;
    USART1->data = byte;
}

static void open_flash(uint32_t operation) {
    FLASH->key = 0x45670123;
    FLASH->key = 0xCDEF89AB;
    FLASH->status = FLASH_ERRORS;
    FLASH->control = operation | FLASH_32_BITS;
}

static void await_flash(void) {
    __asm__ volatile("dsb" ::: "memory");
    while (FLASH->status & FLASH_BUSY) continue;
}

void rf_port_erase(unsigned slot) {
    uint32_t operation = FLASH_SER | (FIRST_SLOT_SECTOR + slot) << FLASH_SECTOR_SHIFT;
    open_flash(operation);
    FLASH->control = operation | FLASH_32_BITS | FLASH_START;
    await_flash();
    FLASH->control = FLASH_LOCK;
}

void rf_port_program(unsigned slot, uint32_t offset, const uint8_t word[RF_WORD_BYTES]) {
    volatile uint32_t *to = (volatile uint32_t *)((uintptr_t)BOARD.slots[slot] + offset);
    open_flash(FLASH_PG);
    for (const uint8_t *from = word; from < word + RF_WORD_BYTES; from += 4) {
        *to++ = from[0] | (uint32_t)from[1] << 8 | (uint32_t)from[2] << 16 | (uint32_t)from[3] << 24;
        await_flash();
    }
    FLASH->control = FLASH_LOCK;
}

int main(void) {
    RCC_AHB1ENR |= RCC_GPIO_ABC;
    RCC_APB2ENR |= RCC_USART1;
    (void)RCC_APB2ENR; /* the read gives the clocks time to start */
    FLASH->control = FLASH_LOCK; /* a debugger may have left it open, and unlocking twice faults */

    for (unsigned column = 0; column < SIDE; column++) make_panel_line(COLUMNS[column]);
    make_panel_line(SHIFT);
    make_panel_line(LATCH);
    make_output(BLUETOOTH_RUN, false);
    make_output(NOT_READY, false); /* RTS, for a host that has flow control on */
    rf_start(&BOARD);

    give_to_usart(TX);
    give_to_usart(RX);
    USART1->divider = (CLOCK_HZ + BAUD / 2) / BAUD;
    USART1->control = USART_UE | USART_TE | USART_RE;
    make_output(BLUE_LED, true);
    /* Reading the status and then the data also clears an overrun. */
    for (;;)
        if (USART1->status & USART_RXNE) rf_receive((uint8_t)USART1->data);
}
