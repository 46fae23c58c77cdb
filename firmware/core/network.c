/* Runs a model in integers, exactly as models/integer.py defines it.
 * Signed shifts are taken to be arithmetic, and narrowing to wrap, as on every current compiler. */
#include "core.h"

#define NO_READING_CDBM (-1000000)

/* Layers write to either end in turn. */
static union {
    int16_t levels[RF_ARENA_VALUES];
    uint32_t alignment;
} arena;

static inline int32_t clip(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

/* 257 knots, 64 positions apart, joined by straight lines. */
static int16_t look_up(const uint8_t *table, int32_t position) {
    const uint8_t *knots = table + 2 * (position >> 6);
    int32_t left = rf_i16(knots), right = rf_i16(knots + 2);
    return (int16_t)clip(left + (((right - left) * (position & 63) + 32) >> 6), -RF_LEVEL_MAX, RF_LEVEL_MAX);
}

static void pad_features(const rf_model *model) {
    for (uint32_t i = model->features; i % 4; i++) arena.levels[i] = 0;
}

void rf_load_levels(const rf_model *model, const uint8_t *levels) {
    for (uint32_t i = 0; i < model->features; i++)
        arena.levels[i] = (int16_t)clip(rf_i16(levels + 2 * i), -RF_LEVEL_MAX, RF_LEVEL_MAX);
    pad_features(model);
}

static int16_t level_of_drop(const rf_model *model, int32_t drop_cdb) {
    int32_t floor_cdb = (int32_t)model->floor_cdb;
    return look_up(model->feature_table, clip(drop_cdb, 0, floor_cdb) * (16383 / floor_cdb));
}

void rf_load_readings(const rf_model *model, const uint8_t *readings_cdbm) {
    int32_t strongest = INT16_MIN;
    for (uint32_t i = 0; i < model->features; i++)
        strongest = clip(rf_i16(readings_cdbm + 2 * i), strongest, INT16_MAX);
    for (uint32_t i = 0; i < model->features; i++)
        arena.levels[i] = level_of_drop(model, strongest - rf_i16(readings_cdbm + 2 * i));
    pad_features(model);
}

/* An adaptive model's inputs, as spread_readings in models/features.py makes them. */
void rf_load_search(const rf_model *model, const uint16_t *rows, const uint8_t *readings_cdbm,
                    uint32_t count) {
    int32_t strongest = INT16_MIN, strongest_probe = NO_READING_CDBM;
    for (uint32_t i = 0; i < count; i++) {
        int32_t reading = rf_i16(readings_cdbm + 2 * i);
        if (reading > strongest) strongest = reading;
        if (reading > strongest_probe && rows[i] >= model->classes) strongest_probe = reading;
    }
    for (uint32_t i = 0; i < rf_fours(model->features); i++) arena.levels[i] = 0;
    for (uint32_t i = 0; i < count; i++) {
        int32_t reading = rf_i16(readings_cdbm + 2 * i);
        int32_t drop_cdb = rows[i] >= model->classes ? strongest_probe - reading : 2 * (strongest - reading);
        arena.levels[rows[i]] = level_of_drop(model, drop_cdb);
    }
    arena.levels[model->features - 1] = level_of_drop(model, strongest - strongest_probe);
}

/* Of equal scores, the earlier ranks first. */
static void rank(rf_ranking *ranking, uint32_t index, int32_t score) {
    ranking->digest = ranking->digest * 0x01000193u + (uint32_t)score;
    uint32_t place = ranking->count;
    if (place < RF_GUESSES) ranking->count++;
    else if (score <= ranking->scores[--place]) return;
    for (; place && score > ranking->scores[place - 1]; place--) {
        ranking->scores[place] = ranking->scores[place - 1];
        ranking->guesses[place] = ranking->guesses[place - 1];
    }
    ranking->scores[place] = score;
    ranking->guesses[place] = index;
}

static bool is_left_out(const rf_left_out *left_out, uint32_t index) {
    for (uint32_t i = 0; i < left_out->count; i++)
        if (left_out->rows[i] == index) return true;
    return index >= left_out->from;
}

static inline int32_t rescale(uint32_t sum, const uint8_t *multiplier) {
    return (int32_t)(((int64_t)(int32_t)sum * (int32_t)rf_u32(multiplier) + 0x80000000) >> 32);
}

void rf_run(const rf_model *model, rf_ranking *ranking, const rf_left_out *left_out) {
    const uint8_t *at = model->layers;
    const int16_t *in = arena.levels;
    ranking->count = ranking->digest = 0;
    for (uint32_t inputs = rf_fours(model->features);;) {
        uint32_t outputs = rf_u16(at), kind = rf_u16(at + 2), pairs = rf_pair_sum(in, inputs);
        const uint8_t *table = at + 4;
        int16_t *out = arena.levels;
        if (kind != RF_SCORES && in == out) out += RF_ARENA_VALUES - rf_fours(outputs);
        at = table + (kind == RF_TABLE ? RF_TABLE_BYTES : 0);

        for (uint32_t first = 0; first < outputs; first += 4, at += 16) {
            uint32_t sums[4];
            at = rf_dot4(sums, in, at, inputs);
            if (kind == RF_RELU) {
                for (unsigned i = 0; i < 4; i++)
                    out[first + i] = (int16_t)clip(rescale(sums[i] - pairs, at + 4 * i), 0, RF_LEVEL_MAX);
                continue;
            }
            for (unsigned i = 0; i < 4; i++) {
                int32_t value = rescale(sums[i] - pairs, at + 4 * i);
                if (kind == RF_TABLE) out[first + i] = look_up(table, clip(value, -8192, 8191) + 8192);
                else if (first + i < outputs && !(left_out && is_left_out(left_out, first + i)))
                    rank(ranking, first + i, value);
            }
        }
        if (kind == RF_SCORES) return;
        in = out;
        inputs = rf_fours(outputs);
        for (; outputs % 4; outputs++) out[outputs] = 0;
    }
}
