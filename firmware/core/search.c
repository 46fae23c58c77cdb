/* One search for the best pattern, reading by reading. steering/integer_search.py is its twin. */
#include "core.h"

static const rf_model *model; /* NULL until a search begins */
static rf_search search;
static uint32_t most_readings;
static uint16_t rows[RF_MAX_READINGS];
static uint8_t readings_cdbm[2 * RF_MAX_READINGS];

void rf_search_forget(void) { model = NULL; }

const rf_search *rf_search_now(void) { return model ? &search : NULL; }

/* The strongest codebook pattern that was read, and of equals the first; `classes` if there is none. */
static uint32_t strongest_pattern(void) {
    uint32_t best = model->classes;
    int32_t best_cdbm = INT32_MIN;
    for (uint32_t i = 0; i < search.count; i++)
        if (rows[i] < model->classes && rf_i16(readings_cdbm + 2 * i) > best_cdbm) {
            best = rows[i];
            best_cdbm = rf_i16(readings_cdbm + 2 * i);
        }
    return best;
}

/* Nothing is read twice, and no search may end before it has read a pattern that it can choose. */
static rf_left_out left_out(void) {
    rf_left_out these = {rows, search.count, UINT32_MAX};
    if (model->opening && strongest_pattern() == model->classes)
        these.from = search.count + 1 < most_readings ? model->features - 1 : model->classes;
    return these;
}

static void advance(void) {
    uint32_t opening_count = model->opening ? model->opening_count : model->features;
    if (search.count < opening_count) {
        search.row = model->classes + search.count;
        if (model->opening) search.row = rf_u16(model->opening + 2 * search.count);
        return;
    }
    bool is_blind = most_readings == opening_count; /* with no checks, the best guess is the choice */
    if (search.count < most_readings || is_blind) {
        rf_ranking ranking;
        rf_left_out these = left_out();
        if (model->opening) rf_load_search(model, rows, readings_cdbm, search.count);
        else rf_load_readings(model, readings_cdbm);
        rf_run(model, &ranking, is_blind ? NULL : &these);
        if (ranking.count && ranking.guesses[0] < model->classes + model->probes) {
            search.row = ranking.guesses[0];
            search.done = is_blind;
            return;
        }
    }
    search.row = strongest_pattern();
    search.done = true;
}

void rf_search_begin(const rf_model *running, uint32_t checks) {
    model = running;
    most_readings = model->opening ? model->max_readings : model->features + checks;
    search.count = 0;
    search.done = false;
    advance();
}

/* A fixed probe that is a pattern of the codebook competes as that pattern. */
static uint32_t first_alike(uint32_t row) {
    uint32_t size = rf_pattern_bytes(model->surface);
    if (model->opening || row < model->classes) return row;
    for (uint32_t other = 0; other < model->classes; other++)
        if (rf_same(model->patterns + other * size, model->patterns + row * size, size)) return other;
    return row;
}

void rf_search_take(const uint8_t reading_cdbm[2]) {
    rows[search.count] = (uint16_t)first_alike(search.row);
    rf_copy(readings_cdbm + 2 * search.count++, reading_cdbm, 2);
    advance();
}
