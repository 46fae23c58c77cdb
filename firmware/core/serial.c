/* SMP's console framing. Lines of base64 carry: length (2 bytes), header (8), CBOR, CRC-16 (2).
 * Anything else on the line is ignored, and a damaged request gets no reply. */
#include "core.h"

#define BODY_AT 10u
#define LINE_BYTES 93u /* as base64, with a mark and a newline, the 127 bytes that SMP allows */
#define FIRST_MARK 0x0609u
#define FURTHER_MARK 0x0414u

static const char BASE64[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static uint8_t request[RF_REQUEST_BYTES], reply[RF_REPLY_BYTES];
static uint32_t request_bytes;
static enum { IDLE, IN_LINE, BETWEEN_LINES } state;
static uint32_t last_two, bits, bit_count;

static uint32_t big_u16(const uint8_t *at) { return (uint32_t)at[0] << 8 | at[1]; }

static void put_big_u16(uint8_t *at, uint32_t value) {
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

/* CRC-16/XMODEM, a byte at a time with no table. */
static uint32_t crc16(const uint8_t *data, uint32_t count) {
    uint32_t crc = 0;
    while (count--) {
        uint32_t x = crc >> 8 ^ *data++;
        x ^= x >> 4;
        crc = (crc << 8 ^ x << 12 ^ x << 5 ^ x) & 0xFFFFu;
    }
    return crc;
}

static void send_line(uint32_t mark, const uint8_t *data, uint32_t count) {
    rf_port_send((uint8_t)(mark >> 8));
    rf_port_send((uint8_t)mark);
    for (uint32_t at = 0; at < count; at += 3) {
        uint32_t triple = 0;
        for (unsigned i = 0; i < 3; i++) triple = triple << 8 | (at + i < count ? data[at + i] : 0u);
        for (unsigned i = 0; i < 4; i++)
            rf_port_send((uint8_t)(at + i > count ? '=' : BASE64[triple >> (18 - 6 * i) & 63]));
    }
    rf_port_send('\n');
}

static void answer(void) {
    unsigned operation = request[2] & 7u, version = request[2] >> 3 & 3u;
    uint32_t body_bytes = request_bytes - BODY_AT - 2;
    if (operation != 0 && operation != 2) return; /* never reply to a reply */

    rf_copy(reply, request, BODY_AT);
    reply[2] = (uint8_t)((version ? 8u : 0u) | (operation + 1));
    reply[3] = 0;
    rf_reply_open(reply + BODY_AT, sizeof reply - BODY_AT - 2);
    if (version > 1) rf_refuse(RF_ENOTSUP, "unknown SMP version");
    else if (big_u16(request + 4) != body_bytes || !rf_cbor_open(request + BODY_AT, body_bytes))
        rf_refuse(RF_EINVAL, "malformed request");
    else rf_serve(big_u16(request + 6), request[9], operation == 2);

    uint32_t reply_bytes = BODY_AT + rf_reply_bytes();
    put_big_u16(reply, reply_bytes);
    put_big_u16(reply + 4, reply_bytes - BODY_AT);
    put_big_u16(reply + reply_bytes, crc16(reply + 2, reply_bytes - 2));
    for (uint32_t at = 0; at < reply_bytes + 2; at += LINE_BYTES) {
        uint32_t left = reply_bytes + 2 - at;
        send_line(at ? FURTHER_MARK : FIRST_MARK, reply + at, left < LINE_BYTES ? left : LINE_BYTES);
    }
}

static void end_line(void) {
    state = BETWEEN_LINES;
    if (request_bytes < 2 || request_bytes < big_u16(request) + 2) return;
    state = IDLE;
    if (request_bytes != big_u16(request) + 2 || request_bytes < BODY_AT + 2) return;
    if (crc16(request + 2, request_bytes - 2) == 0) answer();
}

static int sextet(uint8_t c) {
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    return c == '+' ? 62 : c == '/' ? 63 : -1;
}

void rf_start(const rf_board *board) {
    state = IDLE;
    last_two = 0;
    rf_server_start(board);
}

void rf_receive(uint8_t byte) {
    last_two = (last_two << 8 | byte) & 0xFFFFu;
    if (last_two == FIRST_MARK || (last_two == FURTHER_MARK && state == BETWEEN_LINES)) {
        if (last_two == FIRST_MARK) request_bytes = 0;
        state = IN_LINE;
        bit_count = 0;
    } else if (state == IN_LINE && byte == '\n') {
        end_line();
    } else if (state == IN_LINE && sextet(byte) >= 0) {
        bits = bits << 6 | (uint32_t)sextet(byte);
        bit_count += 6;
        if (bit_count < 8) return;
        bit_count -= 8;
        if (request_bytes == sizeof request) state = IDLE;
        else request[request_bytes++] = (uint8_t)(bits >> bit_count);
    }
}
