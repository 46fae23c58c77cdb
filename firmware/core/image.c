/* Checks an image once, so that the rest of the core can trust it. models/image.py gives the layout. */
#include "core.h"

#define HEADER_BYTES 32u
#define SUMMARY_BYTES 24u
#define TRAILER_BYTES (8u + RF_HASH_BYTES)
#define FLOOR_MAX_CDB 16383u

uint32_t rf_pattern_bytes(rf_surface surface) {
    return ((uint32_t)surface.rows * surface.columns * surface.bits + 7) / 8;
}

static bool is_whole(const uint8_t *image, uint32_t end) {
    static const uint8_t trailer[] = {0x07, 0x69, TRAILER_BYTES, 0, 0x10, 0, RF_HASH_BYTES, 0};
    uint8_t hash[RF_HASH_BYTES];
    if (!rf_same(image + end, trailer, sizeof trailer)) return false;
    rf_sha256(image, end, hash);
    return rf_same(image + end + sizeof trailer, hash, sizeof hash);
}

static bool fits_surface(rf_surface surface, const rf_board *board) {
    const rf_surface *ours = &board->surface;
    if (!board->any_surface)
        return surface.rows == ours->rows && surface.columns == ours->columns && surface.bits == ours->bits;
    uint32_t elements = (uint32_t)surface.rows * surface.columns;
    return elements && surface.bits <= 8 && elements <= RF_PATTERN_BYTES * 8 / surface.bits;
}

/* Returns where the layers end, or 0 if they pass `end` or the core's memory. No sum can wrap:
 * `at` is below 8 MB at each turn, and a layer adds at most 70 MB. */
static uint32_t walk_layers(const uint8_t *image, uint32_t at, uint32_t end, rf_model *model) {
    for (uint32_t inputs = rf_fours(model->features); at + 4 <= end;) {
        uint32_t outputs = rf_u16(image + at), kind = rf_u16(image + at + 2);
        if (!inputs || inputs > RF_MAX_INPUTS || !outputs || kind > RF_TABLE) break;
        at += 4 + (kind == RF_TABLE ? RF_TABLE_BYTES : 0) + rf_fours(outputs) * (inputs + 8);
        if (kind == RF_SCORES) return outputs == (model->opening ? model->features : model->classes) ? at : 0;
        if (inputs + rf_fours(outputs) > RF_ARENA_VALUES) break;
        inputs = rf_fours(outputs);
    }
    return 0;
}

/* Returns where an adaptive model's plan ends, or 0 if it passes `end` or could lead a search astray. */
static uint32_t read_plan(const uint8_t *image, uint32_t at, uint32_t end, rf_model *model) {
    uint32_t listed = model->classes + model->probes;
    if (at + 4 > end || !model->floor_cdb || !model->classes || model->features != listed + 1) return 0;
    model->max_readings = rf_u16(image + at);
    model->opening_count = rf_u16(image + at + 2);
    model->opening = image + at + 4;
    at += 4 + rf_fours(2 * model->opening_count);
    if (at > end || !model->opening_count || model->opening_count >= model->max_readings) return 0;
    if (model->max_readings > RF_MAX_READINGS || model->max_readings > listed) return 0;
    for (uint32_t i = 0; i < model->opening_count; i++)
        if (rf_u16(model->opening + 2 * i) >= listed) return 0;
    return at;
}

rf_model rf_image_open(const uint8_t *image, uint32_t capacity, const rf_board *board) {
    const rf_model none = {0};
    const uint8_t *summary = image + HEADER_BYTES;
    uint32_t body_bytes = rf_u32(image + 12), end = HEADER_BYTES + body_bytes;
    if (rf_u32(image) != RF_IMAGE_MAGIC || body_bytes > capacity - HEADER_BYTES - TRAILER_BYTES) return none;
    uint32_t format = rf_u16(summary + 4);
    if (!rf_same(summary, "RISM", 4) || (format != RF_FORMAT && format != RF_ADAPTIVE_FORMAT)) return none;
    if (!is_whole(image, end)) return none;

    rf_model model = {
        .start = image,
        .bytes = end + TRAILER_BYTES,
        .features = rf_u16(summary + 6),
        .classes = rf_u16(summary + 8),
        .probes = rf_u16(summary + 10),
        .floor_cdb = rf_u16(summary + 12),
        .surface.rows = (uint16_t)rf_u16(summary + 14),
        .surface.columns = (uint16_t)rf_u16(summary + 16),
        .surface.bits = (uint16_t)rf_u16(summary + 18),
    };
    uint32_t notes_bytes = rf_u32(summary + 20);
    if (notes_bytes > body_bytes || model.floor_cdb > FLOOR_MAX_CDB) return none;
    if (model.surface.bits && !fits_surface(model.surface, board)) return none;

    uint32_t table_at = HEADER_BYTES + SUMMARY_BYTES + rf_fours(notes_bytes);
    uint32_t layers_at = table_at + (model.floor_cdb ? RF_TABLE_BYTES : 0);
    if (format == RF_ADAPTIVE_FORMAT && !(layers_at = read_plan(image, layers_at, end, &model))) return none;
    uint32_t patterns_at = walk_layers(image, layers_at, end, &model);
    uint32_t used = patterns_at + (model.classes + model.probes) * rf_pattern_bytes(model.surface);
    if (!patterns_at || ((used + 7) & ~7u) != end) return none;

    model.feature_table = image + table_at;
    model.layers = image + layers_at;
    model.patterns = image + patterns_at;
    model.hash = image + end + 8;
    return model;
}
