/* Our own command group: identity, patterns, and decisions. */
#include "core.h"

static uint8_t pattern[RF_PATTERN_BYTES];

static rf_surface surface(void) {
    const rf_model *model = rf_running();
    return model && model->surface.bits ? model->surface : rf_this_board->surface;
}

static void show(const uint8_t *states) {
    rf_copy(pattern, states, rf_pattern_bytes(surface()));
    rf_port_show(pattern);
}

static void show_stored(const rf_model *model, uint32_t index) {
    show(model->patterns + index * rf_pattern_bytes(model->surface));
}

/* A request names its model, since a reset may have changed the one that runs. */
static const rf_model *named_model(void) {
    const rf_model *model = rf_running();
    rf_item id;
    if (model && rf_get("id", RF_UINT, &id) && id.value == rf_u32(model->hash)) return model;
    rf_refuse(RF_EBADSTATE, "that model is not running");
    return NULL;
}

void rf_steering_start(void) {
    rf_search_forget();
    for (size_t i = 0; i < sizeof pattern; i++) pattern[i] = 0;
    rf_port_show(pattern);
}

void rf_info(void) {
    rf_put(RF_MAP, 9);
    rf_put_number("risfleet", RF_FORMAT);
    rf_put_number("image_format", RF_ADAPTIVE_FORMAT);
    rf_put_text("board");
    rf_put_text(rf_this_board->name);
    rf_put_number("rows", surface().rows);
    rf_put_number("columns", surface().columns);
    rf_put_number("bits", surface().bits);
    rf_put_flag("any_surface", rf_this_board->any_surface);
    rf_put_number("image_bytes", rf_capacity());
    rf_put_number("request_bytes", RF_REQUEST_BYTES);
}

void rf_read_pattern(void) {
    rf_put(RF_MAP, 1);
    rf_put_bytes("states", pattern, rf_pattern_bytes(surface()));
}

/* Takes the states themselves, or an index into the model's codebook and then its probes. */
void rf_write_pattern(void) {
    rf_item item;
    if (rf_get("index", RF_UINT, &item)) {
        const rf_model *model = named_model();
        if (!model) return;
        if (!model->surface.bits || item.value >= model->classes + model->probes) {
            rf_refuse(RF_ENOENT, "the model has no such pattern");
            return;
        }
        show_stored(model, item.value);
    } else if (rf_get("states", RF_BYTES, &item) && item.value == rf_pattern_bytes(surface())) {
        show(item.data);
    } else {
        rf_refuse(RF_EINVAL, "the pattern does not fit the surface");
        return;
    }
    rf_put(RF_MAP, 0);
}

static bool get_inputs(const rf_model *model, rf_item *inputs) {
    if (rf_get("x", RF_BYTES, inputs) && inputs->value == 2 * model->features) return true;
    rf_refuse(RF_EINVAL, "wrong number of inputs");
    return false;
}

/* Replies with the best `top` guesses, or the best alone. */
static void put_ranking(const rf_ranking *ranking) {
    rf_item top;
    uint32_t count = rf_get("top", RF_UINT, &top) ? top.value : 1;
    if (count > ranking->count) count = ranking->count;
    rf_put(RF_MAP, 3);
    rf_put_text("top");
    rf_put(RF_ARRAY, count);
    for (uint32_t i = 0; i < count; i++) rf_put(RF_UINT, ranking->guesses[i]);
    rf_put_text("scores");
    rf_put(RF_ARRAY, count);
    for (uint32_t i = 0; i < count; i++) {
        int32_t score = ranking->scores[i];
        if (score < 0) rf_put(RF_NEGATIVE, ~(uint32_t)score);
        else rf_put(RF_UINT, (uint32_t)score);
    }
    rf_put_number("sum", ranking->digest);
}

void rf_infer(void) {
    const rf_model *model = named_model();
    rf_item levels;
    rf_ranking ranking;
    if (!model || !get_inputs(model, &levels)) return;
    rf_load_levels(model, levels.data);
    rf_run(model, &ranking, NULL);
    put_ranking(&ranking);
}

void rf_decide(void) {
    const rf_model *model = named_model();
    rf_item readings;
    rf_ranking ranking;
    if (!model || !get_inputs(model, &readings)) return;
    if (!model->floor_cdb || !model->surface.bits || model->opening) {
        rf_refuse(RF_ENOTSUP, "the model lacks fixed probes or patterns");
        return;
    }
    rf_load_readings(model, readings.data);
    rf_run(model, &ranking, NULL);
    show_stored(model, ranking.guesses[0]);
    put_ranking(&ranking);
}

static bool begin_search(const rf_model *model) {
    rf_item checks;
    if (model->opening || !rf_get("checks", RF_UINT, &checks)) checks.value = 0;
    if (!model->floor_cdb || !model->surface.bits) {
        rf_refuse(RF_ENOTSUP, "the model lacks probes or patterns");
        return false;
    }
    bool is_short = checks.value <= RF_MAX_READINGS && model->features + checks.value <= RF_MAX_READINGS;
    if (!model->opening && !(is_short && model->probes == model->features &&
                             model->classes + model->probes <= UINT16_MAX)) {
        rf_refuse(RF_ENOTSUP, "a search takes 128 readings at most");
        return false;
    }
    rf_search_begin(model, checks.value);
    return true;
}

/* `n` counts the readings, of which `x` is the last. With 0 a search begins; a repeat changes nothing. */
void rf_steer(void) {
    const rf_model *model = named_model();
    rf_item count, reading;
    if (!model) return;
    if (!rf_get("n", RF_UINT, &count) ||
        (count.value && !(rf_get("x", RF_BYTES, &reading) && reading.value == 2))) {
        rf_refuse(RF_EINVAL, "steering needs n and one reading");
        return;
    }
    if (!count.value && !begin_search(model)) return;
    const rf_search *search = rf_search_now();
    if (search && !search->done && count.value == search->count + 1) rf_search_take(reading.data);
    if (!search || count.value != search->count) {
        rf_refuse(RF_EBADSTATE, "no search is at that reading");
        return;
    }
    show_stored(model, search->row);
    rf_put(RF_MAP, 2);
    rf_put_number("index", search->row);
    rf_put_flag("done", search->done);
}

/* Lets a host that has no model file learn how to scale its features. */
void rf_read_image(void) {
    const rf_model *model = named_model();
    rf_item offset;
    if (!model) return;
    if (!rf_get("off", RF_UINT, &offset) || offset.value >= model->bytes) {
        rf_refuse(RF_EINVAL, "offset outside the image");
        return;
    }
    uint32_t left = model->bytes - offset.value;
    rf_put(RF_MAP, 1);
    rf_put_bytes("data", model->start + offset.value, left < RF_DATA_BYTES ? left : RF_DATA_BYTES);
}
