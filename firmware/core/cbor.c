/* The part of CBOR (RFC 8949) that SMP needs: read one flat map, and write a reply. */
#include "core.h"

#define OPEN_MAP 0xBFu
#define BREAK 0xFFu

static const uint8_t *entries, *entries_end;
static uint8_t *reply;
static uint32_t reply_bytes, reply_room;

/* Reads the number, string or simple value at `*at` and steps over it. Returns its type, or -1. */
static int read_item(const uint8_t **at, rf_item *item) {
    if (*at == entries_end) return -1;
    unsigned type = **at >> 5, size = *(*at)++ & 31u;
    item->value = size;
    if (size > 27 || (type == RF_SIMPLE && (size < RF_FALSE || size > RF_NULL))) return -1;
    if (size >= 24) {
        item->value = 0;
        for (unsigned left = 1u << (size - 24); left; left--) {
            if (*at == entries_end || item->value >> 24) return -1;
            item->value = item->value << 8 | *(*at)++;
        }
    }
    item->data = *at;
    if (type == RF_BYTES || type == RF_TEXT) {
        if (item->value > (uint32_t)(entries_end - *at)) return -1;
        *at += item->value;
    }
    return (int)type;
}

bool rf_cbor_open(const uint8_t *request, uint32_t count) {
    rf_item map = {0}, item;
    bool open_ended = count >= 2 && request[0] == OPEN_MAP && request[count - 1] == BREAK;
    entries = request + open_ended;
    entries_end = request + count - open_ended;
    if (count && !open_ended && read_item(&entries, &map) != RF_MAP) return false;

    uint32_t found = 0;
    for (const uint8_t *at = entries; at != entries_end; found++) {
        if (read_item(&at, &item) != RF_TEXT) return false;
        int type = read_item(&at, &item);
        if (type < 0 || (type > RF_TEXT && type != RF_SIMPLE)) return false;
    }
    return open_ended || found == map.value;
}

static uint32_t length(const char *text) {
    uint32_t count = 0;
    while (text[count]) count++;
    return count;
}

/* A value of another type counts as absent. */
bool rf_get(const char *key, unsigned type, rf_item *item) {
    rf_item name;
    for (const uint8_t *at = entries; read_item(&at, &name) == RF_TEXT;) {
        int found = read_item(&at, item);
        if (name.value == length(key) && rf_same(name.data, key, name.value)) return found == (int)type;
    }
    return false;
}

void rf_reply_open(uint8_t *to, uint32_t room) {
    reply = to;
    reply_room = room;
    reply_bytes = 0;
}

uint32_t rf_reply_bytes(void) { return reply_bytes; }

static void put_byte(uint8_t byte) {
    if (reply_bytes < reply_room) reply[reply_bytes++] = byte;
}

void rf_put(unsigned type, uint32_t value) {
    unsigned size = value < 24 ? 0 : value <= UINT8_MAX ? 1 : value <= UINT16_MAX ? 2 : 4;
    put_byte((uint8_t)(type << 5 | (size ? 24 + size / 2 : value)));
    while (size--) put_byte((uint8_t)(value >> 8 * size));
}

void rf_put_string(unsigned type, const uint8_t *data, uint32_t count) {
    rf_put(type, count);
    while (count--) put_byte(*data++);
}

void rf_put_text(const char *text) { rf_put_string(RF_TEXT, (const uint8_t *)text, length(text)); }

void rf_put_number(const char *key, uint32_t value) {
    rf_put_text(key);
    rf_put(RF_UINT, value);
}

void rf_put_flag(const char *key, bool value) {
    rf_put_text(key);
    rf_put(RF_SIMPLE, value ? RF_TRUE : RF_FALSE);
}

void rf_put_bytes(const char *key, const uint8_t *data, uint32_t count) {
    rf_put_text(key);
    rf_put_string(RF_BYTES, data, count);
}

void rf_refuse(unsigned code, const char *reason) {
    rf_put(RF_MAP, 2);
    rf_put_number("rc", code);
    rf_put_text("rsn");
    rf_put_text(reason);
}
