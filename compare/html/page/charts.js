// The report's three charts. The page has a figure only where there is something to draw.

const COLOURS = 8, DASHES = 4, SCALES = ["linear", "log"];
const PHASE_STYLES = {
    forward: {colour: "c5"},
    backward: {colour: "c3", dash: "dash1"},
    optimizer: {colour: "c4", dash: "dash3"},
    reduce: {colour: "c7", dash: "dash2"},
    data: {colour: "c2", dash: "dash2"},
};
const markers = [[figures.parting, "first difference"], [figures.band?.left_at ?? null, "leaves the band"]];
const ofPair = figures.runs.length > 2 ? ` This is ${figures.pair.join(" against ")}, from the first split.` : "";

function spreadNote(series) {
    const isSpread = series.some(({points}) => points.some(point => point.last > point.first));
    return isSpread ? ` Where a point stands for several ${figures.unit}s, the line is their mean, and the shade` +
                          " spans the least and the greatest." : "";
}

// Over several steps its edges are means, as the lines are that it is held against.
function pointsOfBand(band) {
    const highs = readPoints(band.high);
    return readPoints(band.low).map(
        (low, i) => ({...low, low: low.mean, high: highs[i].mean, mean: highs[i].mean === null ? null : low.mean}));
}

// Later runs are dashed, so that one which lies on another leaves it in sight.
function seriesOfCurve(curve) {
    const runs = figures.runs.map((run, index) => ({
        name: `${run.label}  ${run.path}`,
        points: readPoints(curve.runs[index]),
        colour: `c${run.group % COLOURS}`,
        dash: `dash${run.group % DASHES}`,
    }));
    const band = curve.is_loss && figures.band ? pointsOfBand(figures.band) : [];
    return [{name: "noise band", points: band, isArea: true}, ...runs].filter(series => series.points.length > 0);
}

function showLoss(element) {
    const figure = new Figure(element, width => {
        const curve = figures.curves[shown?.selectedIndex ?? 0], series = seriesOfCurve(curve);
        figure.caption.textContent =
            `Each run's ${curve.name} by ${figures.unit}.` + spreadNote(series) +
            (series[0].isArea ? " The band, which may be thinner than the lines, holds the losses of runs that differ" +
                                    " by rounding alone." : "") +
            (figures.has_all_curves ? "" : " The runs have more metrics than are offered here.");
        return drawLineChart(figure, {
            series, markers, title: curve.name, format: value => formatValue(value, 8), zeroLabel: "≤ 0",
            logValues: values.value === "log", leastRatio: 1, logSteps: steps.value === "log",
        }, width);
    });
    const shown = figures.curves.length > 1 ? figure.choice("Show", figures.curves.map(curve => curve.name)) : null;
    const points = figures.curves[0].runs.flatMap(readPoints).filter(point => point.mean !== null);
    const least = points.reduce((a, point) => Math.min(a, point.mean), Infinity);
    const values = figure.choice("Values", SCALES, Number(least > 0 && points.some(point => point.high > 300 * least)));
    const steps = figure.choice("Steps", SCALES);
    figure.show();
}

function showSize(element) {
    const medians = Object.entries(figures.heat_map?.medians ?? {}).map(([phase, sizes]) => ({
        name: phase,
        points: readPoints(sizes.map(([step, size]) => [step, step, size, size, size, 0])),
        hasDots: true,
        ...PHASE_STYLES[phase] ?? {colour: "c6"},
    }));
    const series = [
        {name: "noise band", points: readPoints(figures.gap.allowed), isArea: true, isCeiling: true},
        {name: figures.gap.name, points: readPoints(figures.gap.points), colour: "ink"},
        ...medians,
    ].filter(({points}) => points.length > 0);

    const [a, b] = figures.pair;
    const figure = new Figure(element, width => drawLineChart(figure, {
        series, markers, title: `|${a} − ${b}| / |${a}|`, format: size => size === 0 ? "equal" : formatSize(size),
        zeroLabel: "equal", logValues: true, leastRatio: 1000, logSteps: steps.value === "log",
    }, width));
    figure.caption.textContent =
        "How far the runs are apart, relative to the values themselves. " +
        (figures.is_logged ? "Equal means equal as printed." : "Rounding in float32 is about 1e-7.") +
        (medians.length > 0 ? " Each phase shows the median of its tensors that differ." : "") +
        (series[0].isCeiling ? " A gap between the losses is within the noise while it is in the band." : "") + ofPair;
    const {first, last} = extentOf(series, true);
    const steps = figure.choice("Steps", SCALES, Number(figures.parting !== null && last - first > 200));
    figure.show();
}

function showLayers(element) {
    const map = figures.heat_map, fitting = Math.max(Math.floor(900 / map.rows.length), 2);
    const figure = new Figure(
        element, width => drawHeatMap(figure, map, rows?.selectedIndex === 0 ? fitting : NAMED_ROW, width));
    const rows = map.rows.length > 90 ? figure.choice("Rows", ["compact", "all names"]) : null;
    const hasGaps = map.steps.at(-1) - map.steps[0] >= map.steps.length;
    figure.caption.textContent =
        "How far each layer's differing tensors are apart, relative to their norm, in the order in which layers run." +
        (hasGaps ? ` Each column is one of ${map.steps.length} chosen steps, which are not evenly spaced.` : "") +
        (map.has_all_rows ? "" : " The model has more layers than are shown.") + ofPair;
    figure.show();
}

for (const [id, show] of [["loss", showLoss], ["size", showSize], ["layers", showLayers]]) {
    const element = document.querySelector(`#${id} figure`);
    if (element)
        show(element);
}
