/* Two slots, and SMP's image group.
 *
 * A slot ends in a row of marks. Confirming an image programs one: a serial number, higher than any
 * before, and its complement. At power-up the whole image with the highest mark runs. A torn write
 * or erase leaves stray ones, never stray zeros, so it can spoil a mark but cannot forge one.
 * A trial lives in RAM alone, so that any loss of power ends it.
 */
#include "core.h"

#define MARKS_BYTES (32u * RF_WORD_BYTES)
#define NO_SLOT 2u

const rf_board *rf_this_board;

static rf_model models[2];
static unsigned spare; /* the other slot is the running one, though it may hold nothing */
static bool running, on_trial, trial_pending;

static struct {
    uint32_t total, at, name_bytes;
    uint8_t name[RF_HASH_BYTES], word[RF_WORD_BYTES];
} upload;

uint32_t rf_capacity(void) { return rf_this_board->slot_bytes - MARKS_BYTES; }

const rf_model *rf_running(void) { return running ? &models[!spare] : NULL; }

static uint32_t serial_number(unsigned slot) {
    uint32_t highest = 0;
    for (uint32_t at = rf_capacity(); at < rf_this_board->slot_bytes; at += RF_WORD_BYTES) {
        const uint8_t *mark = rf_this_board->slots[slot] + at;
        if (rf_u32(mark) == (uint32_t)~rf_u32(mark + 4) && rf_u32(mark) > highest) highest = rf_u32(mark);
    }
    return highest;
}

static unsigned confirmed_slot(void) {
    uint32_t first = models[0].hash ? serial_number(0) : 0, second = models[1].hash ? serial_number(1) : 0;
    return second > first ? 1 : first ? 0 : NO_SLOT;
}

static bool is_blank(unsigned slot, uint32_t at, uint32_t count) {
    while (count--)
        if (rf_this_board->slots[slot][at++] != 0xFF) return false;
    return true;
}

static bool program(unsigned slot, uint32_t at, const uint8_t word[RF_WORD_BYTES]) {
    rf_port_program(slot, at, word);
    return rf_same(rf_this_board->slots[slot] + at, word, RF_WORD_BYTES);
}

static bool confirm(unsigned slot) {
    if (confirmed_slot() == slot) return true;
    uint32_t serial = (serial_number(0) > serial_number(1) ? serial_number(0) : serial_number(1)) + 1;
    uint8_t mark[RF_WORD_BYTES];
    for (unsigned i = 0; i < RF_WORD_BYTES; i++) mark[i] = (uint8_t)((i < 4 ? serial : ~serial) >> i % 4 * 8);
    for (uint32_t at = rf_capacity(); at < rf_this_board->slot_bytes; at += RF_WORD_BYTES)
        if (is_blank(slot, at, RF_WORD_BYTES)) return program(slot, at, mark);
    return false;
}

void rf_slots_start(bool power_up) {
    if (power_up)
        for (unsigned slot = 0; slot < 2; slot++)
            models[slot] = rf_image_open(rf_this_board->slots[slot], rf_capacity(), rf_this_board);
    unsigned confirmed = confirmed_slot(), chosen = !power_up && trial_pending ? spare : confirmed;
    running = chosen != NO_SLOT;
    on_trial = chosen != confirmed;
    spare = chosen == 0;
    trial_pending = false;
    upload.total = upload.at = 0;
}

static void put_slot(unsigned slot) {
    bool active = slot != spare, starts_next = confirmed_slot() == slot;
    bool permanent = !active && !on_trial && starts_next;
    rf_put(RF_MAP, 8);
    rf_put_number("slot", !active);
    rf_put_text("version");
    rf_put_text("1.0.0");
    rf_put_bytes("hash", models[slot].hash, RF_HASH_BYTES);
    rf_put_flag("bootable", true);
    rf_put_flag("pending", permanent || (!active && trial_pending));
    rf_put_flag("confirmed", active ? !on_trial : on_trial && starts_next);
    rf_put_flag("active", active);
    rf_put_flag("permanent", permanent);
}

/* SMP's slot 0 is whichever runs, and slot 1 the spare. */
void rf_read_state(void) {
    rf_put(RF_MAP, 1);
    rf_put_text("images");
    rf_put(RF_ARRAY, (unsigned)running + (models[spare].hash != NULL));
    if (running) put_slot(!spare);
    if (models[spare].hash) put_slot(spare);
}

static bool holds(unsigned slot, rf_item hash) {
    const uint8_t *ours = models[slot].hash;
    return ours && hash.value == RF_HASH_BYTES && rf_same(ours, hash.data, RF_HASH_BYTES);
}

void rf_write_state(void) {
    rf_item hash, flag;
    bool named = rf_get("hash", RF_BYTES, &hash) && hash.value; /* mcumgr sends an empty one for none */
    bool again = rf_get("again", RF_SIMPLE, &flag) && flag.value == RF_TRUE;
    bool for_good = rf_get("confirm", RF_SIMPLE, &flag) && flag.value == RF_TRUE;
    bool is_running = for_good && running && (!named || holds(!spare, hash));
    if (!is_running && !(named && holds(spare, hash) && (!again || serial_number(spare)))) {
        rf_refuse(RF_ENOENT, "no such image to try or confirm");
    } else if (for_good && !confirm(is_running ? !spare : spare)) {
        rf_refuse(RF_EUNKNOWN, "cannot mark the image; upload it again");
    } else {
        on_trial = on_trial && !is_running;
        trial_pending = !for_good;
        rf_read_state();
    }
}

static bool erase_spare(void) {
    if (on_trial) {
        rf_refuse(RF_EBADSTATE, "an image is on trial; confirm it or reset");
        return false;
    }
    models[spare].hash = NULL;
    trial_pending = false;
    upload.total = upload.at = 0;
    rf_port_erase(spare);
    if (is_blank(spare, 0, rf_this_board->slot_bytes)) return true;
    rf_refuse(RF_EUNKNOWN, "flash failed");
    return false;
}

void rf_erase(void) {
    rf_item slot;
    if (rf_get("slot", RF_UINT, &slot) && slot.value != 1) rf_refuse(RF_EINVAL, "only slot 1 can be erased");
    else if (erase_spare()) rf_put(RF_MAP, 0);
}

/* Starts an upload, unless `len` and `sha` name the one under way. */
static bool begin_upload(rf_item data) {
    rf_item total, name;
    if (!rf_get("sha", RF_BYTES, &name) || name.value > RF_HASH_BYTES) name.value = 0;
    bool has_magic = data.value >= 4 && rf_u32(data.data) == RF_IMAGE_MAGIC;
    if (!has_magic || !rf_get("len", RF_UINT, &total) || !total.value) {
        rf_refuse(RF_EINVAL, "not the start of an image");
        return false;
    }
    if (total.value > rf_capacity()) {
        rf_refuse(RF_ENOMEM, "the image is larger than a slot");
        return false;
    }
    if (name.value && total.value == upload.total && name.value == upload.name_bytes &&
        rf_same(name.data, upload.name, name.value))
        return true;
    if (!erase_spare()) return false;
    upload.total = total.value;
    upload.name_bytes = name.value;
    if (name.value) rf_copy(upload.name, name.data, name.value);
    return true;
}

static bool give_up(unsigned code, const char *reason) {
    upload.total = upload.at = 0;
    rf_refuse(code, reason);
    return false;
}

static bool append(rf_item data) {
    if (data.value > upload.total - upload.at) return give_up(RF_EINVAL, "data past the end of the image");
    for (uint32_t i = 0; i < data.value; i++) {
        upload.word[upload.at++ % RF_WORD_BYTES] = data.data[i];
        if (upload.at % RF_WORD_BYTES == 0 && !program(spare, upload.at - RF_WORD_BYTES, upload.word))
            return give_up(RF_EUNKNOWN, "flash failed");
    }
    if (upload.at < upload.total) return true;
    models[spare] = rf_image_open(rf_this_board->slots[spare], rf_capacity(), rf_this_board);
    return models[spare].hash || give_up(RF_ECORRUPT, "the image is damaged or does not suit this board");
}

/* Data for any other offset is ignored; the reply tells the sender where to go on. */
void rf_upload(void) {
    rf_item offset, data;
    if (!rf_get("off", RF_UINT, &offset) || !rf_get("data", RF_BYTES, &data)) {
        rf_refuse(RF_EINVAL, "an upload needs off and data");
        return;
    }
    if (offset.value == 0 && !begin_upload(data)) return;
    if (offset.value == upload.at && upload.at < upload.total && !append(data)) return;
    rf_put(RF_MAP, 1);
    rf_put_number("off", upload.at);
}
