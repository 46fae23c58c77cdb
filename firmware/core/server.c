/* The table of commands, and SMP's group 0. */
#include "core.h"

enum { OS = 0, IMAGE = 1, RISFLEET = 73 };

static void echo(void) {
    rf_item text;
    if (!rf_get("d", RF_TEXT, &text) || text.value > RF_DATA_BYTES) {
        rf_refuse(RF_EINVAL, "echo takes up to 512 bytes of text");
        return;
    }
    rf_put(RF_MAP, 1);
    rf_put_text("r");
    rf_put_string(RF_TEXT, text.data, text.value);
}

/* An image is data, so starting it needs no reset of the processor. */
static void reset(void) {
    rf_slots_start(false);
    rf_steering_start();
    rf_put(RF_MAP, 0);
}

static void buffer_sizes(void) {
    rf_put(RF_MAP, 2);
    rf_put_number("buf_size", RF_REQUEST_BYTES);
    rf_put_number("buf_count", 1);
}

static const struct {
    uint8_t group, command;
    void (*read)(void), (*write)(void);
} COMMANDS[] = {
    {OS, 0, echo, echo},
    {OS, 5, NULL, reset},
    {OS, 6, buffer_sizes, NULL},
    {IMAGE, 0, rf_read_state, rf_write_state},
    {IMAGE, 1, NULL, rf_upload},
    {IMAGE, 5, NULL, rf_erase},
    {RISFLEET, 0, rf_info, NULL},
    {RISFLEET, 1, rf_read_pattern, rf_write_pattern},
    {RISFLEET, 2, NULL, rf_infer},
    {RISFLEET, 3, NULL, rf_decide},
    {RISFLEET, 4, rf_read_image, NULL},
    {RISFLEET, 5, NULL, rf_steer},
};

void rf_serve(unsigned group, unsigned command, bool write) {
    void (*handler)(void) = NULL;
    for (size_t i = 0; i < sizeof COMMANDS / sizeof *COMMANDS; i++)
        if (COMMANDS[i].group == group && COMMANDS[i].command == command)
            handler = write ? COMMANDS[i].write : COMMANDS[i].read;
    if (handler) handler();
    else rf_refuse(RF_ENOTSUP, "unknown command");
}

void rf_server_start(const rf_board *board) {
    rf_this_board = board;
    rf_slots_start(true);
    rf_steering_start();
}
