// Latency by percentile, with a panel for each scenario that has samples. Both axes are
// logarithmic, so that each further nine of the tail gets the same width.
#include "perf/svg.h"

#include <math.h>

#include "base/json.h"
#include "perf/support.h"

enum { WIDTH = 760, PANEL_HEIGHT = 290, LEFT = 64, RIGHT = 560, TOP = 44, BOTTOM = 240, NINES = 4 };

// Okabe and Ito's, which stay apart under colour blindness.
static const char *const colours[] = {"#0072b2", "#000000", "#d55e00", "#009e73",
                                      "#cc79a7", "#e69f00", "#56b4e9"};

struct panel {
    FILE *file;
    int low; // the powers of ten of nanoseconds that it spans
    int high;
};

static double x_of(double percentile)
{
    return LEFT + (RIGHT - LEFT) * -log10(1 - percentile / 100) / NINES;
}

static double y_of(const struct panel *panel, double ns)
{
    return BOTTOM - (BOTTOM - TOP) * (log10(MAX(ns, 1)) - panel->low) / (panel->high - panel->low);
}

// Returns whether there is anything to draw.
static bool find_range(struct panel *panel, const json_t *rows)
{
    size_t index, place;
    const json_t *row, *point;
    panel->low = INT_MAX;
    json_array_foreach(rows, index, row) {
        json_array_foreach(json_object_get(row, "curve"), place, point) {
            int power = (int)log10(MAX(json_number_at(point, "ns"), 1));
            panel->low = MIN(panel->low, power);
            panel->high = MAX(panel->high, power + 1);
        }
    }
    return panel->high > 0;
}

static void draw_axes(const struct panel *panel)
{
    static const double percentiles[] = {0, 50, 90, 99, 99.9, 99.99};
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        fprintf(panel->file,
                "<path d='M%1$.1f %2$d V%3$d' stroke='#ddd'/><text x='%1$.1f' y='%4$d' "
                "text-anchor='middle'>%5$g</text>\n",
                x_of(percentiles[i]), TOP, BOTTOM, BOTTOM + 16, percentiles[i]);
    fprintf(panel->file, "<text x='%d' y='%d' text-anchor='middle'>percentile</text>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 34);

    for (int power = panel->low; power <= panel->high; power++)
        fprintf(panel->file,
                "<path d='M%1$d %2$.1f H%3$d' stroke='#ddd'/><text x='%4$d' y='%2$.1f' dy='4' "
                "text-anchor='end'>%5$s</text>\n",
                LEFT, y_of(panel, pow(10, power)), RIGHT, LEFT - 8,
                units_duration(llround(pow(10, power))).text);
}

static void draw_row(const struct panel *panel, const json_t *row, int number)
{
    const char *colour = colours[number % COUNT_OF(colours)];
    size_t index;
    const json_t *point;
    fprintf(panel->file, "<polyline fill='none' stroke='%s' stroke-width='2' points='", colour);
    json_array_foreach(json_object_get(row, "curve"), index, point)
        fprintf(panel->file, "%.1f,%.1f ", x_of(json_number_at(point, "percentile")),
                y_of(panel, json_number_at(point, "ns")));

    int y = TOP + 6 + 20 * number;
    fprintf(
        panel->file,
        "'/>\n<path d='M%d %d h20' stroke='%s' stroke-width='3'/><text x='%d' y='%d'>%s</text>\n",
        RIGHT + 20, y, colour, RIGHT + 46, y + 4, json_string_at(row, "name"));
}

static void draw_panel(const struct panel *panel, const json_t *scenario, int place)
{
    fprintf(panel->file,
            "<g transform='translate(0 %d)'>\n<text x='%d' y='26' font-size='14' "
            "font-weight='bold'>%s: %s</text>\n",
            place * PANEL_HEIGHT, LEFT, json_string_at(scenario, "name"),
            json_string_at(scenario, "title"));
    draw_axes(panel);

    int number = 0;
    size_t index;
    const json_t *row;
    json_array_foreach(json_object_get(scenario, "rows"), index, row)
        if (json_object_get(row, "curve"))
            draw_row(panel, row, number++);
    fputs("</g>\n", panel->file);
}

void svg_write(FILE *file, json_t *scenarios)
{
    const char *name;
    const json_t *scenario;
    int count = 0;
    json_object_foreach(scenarios, name, scenario)
        count += find_range(&(struct panel){0}, json_object_get(scenario, "rows"));
    if (count == 0)
        perf_fail("--svg plots latencies, and these scenarios have none");

    fprintf(
        file,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' "
        "font-size='12'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
        WIDTH, count * PANEL_HEIGHT);
    count = 0;
    json_object_foreach(scenarios, name, scenario) {
        struct panel panel = {.file = file};
        if (find_range(&panel, json_object_get(scenario, "rows")))
            draw_panel(&panel, scenario, count++);
    }
    fputs("</svg>\n", file);
}
