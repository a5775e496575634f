// Values by step. A point stands for one step or many: its mean is a line, and its least and greatest a shade.

function readPoints(list) {
    return list.map(([first, last, low, mean, high, notFinite]) => ({first, last, low, mean, high, notFinite}));
}

const middleOf = point => (point.first + point.last) / 2;

// Lines break where no value is finite.
function finiteStretches(points) {
    const stretches = [[]];
    for (const point of points) {
        if (point.mean === null)
            stretches.push([]);
        else
            stretches.at(-1).push(point);
    }
    return stretches.filter(stretch => stretch.length > 0);
}

function extentOf(series, positiveOnly) {
    const extent = {first: Infinity, last: -Infinity, low: Infinity, high: -Infinity, notFinite: false, zero: false};
    for (const {points, isCeiling} of series) {
        for (const point of points) {
            extent.first = Math.min(extent.first, point.first);
            extent.last = Math.max(extent.last, point.last);
            extent.notFinite ||= point.notFinite > 0 && !isCeiling;
            for (const value of point.mean === null ? [] : [point.low, point.mean, point.high]) {
                extent.zero ||= value <= 0 && !isCeiling;
                if (value > 0 || !positiveOnly)
                    [extent.low, extent.high] = [Math.min(extent.low, value), Math.max(extent.high, value)];
            }
        }
    }
    return extent.low <= extent.high ? extent : {...extent, low: positiveOnly ? 1e-8 : 0, high: 1};
}

function sampleOf(series) {
    if (series.isArea)
        return swatch("area");
    return svg("g", {class: series.colour}, svg("path", {d: "M0,6H20", class: `line ${series.dash ?? ""}`}),
               series.hasDots ? svg("path", {d: "M10,6h0", class: "dots"}) : []);
}

function drawSeries(series, place, lane) {
    const at = (point, value) => `${place.x(middleOf(point)).toFixed(1)},${place.y(value).toFixed(1)}`;
    const through = (points, pick) => points.map(point => at(point, pick(point))).join("L");
    const lower = series.isCeiling ? () => 0 : point => point.low;
    const upper = series.isCeiling ? point => point.mean : point => point.high;
    const stretches = finiteStretches(series.points);
    const shade = stretches.map(points => `M${through(points, upper)}L${through([...points].reverse(), lower)}Z`);
    if (series.isArea)
        return {under: svg("path", {d: shade.join(""), class: "area"}), over: []};

    const dotted = stretches.filter(points => series.hasDots || points.length === 1 || series.points.length <= 30);
    const dots = dotted.flat().map(point => `M${at(point, point.mean)}h0`);
    for (const point of series.points.filter(point => point.notFinite > 0))
        dots.push(`M${place.x(point.first)},${lane}H${place.x(point.last)}`);
    const line = stretches.map(points => `M${through(points, point => point.mean)}`);
    const isSpread = series.points.some(point => point.last > point.first);
    return {
        under: isSpread ? svg("path", {d: shade.join(""), class: `spread ${series.colour}`}) : [],
        over: svg("g", {class: series.colour}, svg("path", {d: line.join(""), class: `line ${series.dash ?? ""}`}),
                  svg("path", {d: dots.join(""), class: "dots"})),
    };
}

function describePoint(series, point, format) {
    const notFinite = point.first === point.last ? "NaN or infinite" : `${point.notFinite} NaN or infinite`;
    if (point.mean === null)
        return series.isArea ? "not known" : notFinite;
    const range = `${format(point.low)} to ${format(point.high)}`;
    const value = series.isCeiling ? `up to ${format(point.mean)}`
                : point.low === point.high ? format(point.low)
                : series.isArea ? range
                : `${format(point.mean)} (${range})`;
    return point.notFinite > 0 && !series.isArea ? `${value}, ${notFinite}` : value;
}

// Dots are few, so they draw the cursor from a little further away.
function nearestPoint(chart, place, x) {
    const candidates = chart.series.flatMap(({points, hasDots}) => points.map(
        point => ({point, distance: Math.abs(place.x(middleOf(point)) - x) - (hasDots ? 3 : 0)})));
    return candidates.reduce((a, b) => b.distance < a.distance ? b : a).point;
}

function describeStep(chart, nearest) {
    const overlaps = point => point.first <= nearest.last && point.last >= nearest.first;
    const found = chart.series.map(series => ({series, point: series.points.find(overlaps)})).filter(it => it.point);
    const first = Math.min(...found.map(({point}) => point.first));
    const last = Math.max(...found.map(({point}) => point.last));
    return {
        title: first === last ? `${figures.unit} ${formatStep(first)}`
                              : `${figures.unit}s ${formatStep(first)} to ${formatStep(last)}`,
        rows: found.map(({series, point}) => {
            const when = first < last && point.first === point.last ? `, at ${formatStep(point.first)}` : "";
            return [key(sampleOf(series), series.name + when), describePoint(series, point, chart.format)];
        }),
    };
}

function drawMarker([step, name], level, place, box) {
    const x = place.x(step), label = `${name}, ${figures.unit} ${formatStep(step)}`, y = 8 + 16 * level;
    const start = Math.max(Math.min(x - 1, box.right - 1.1 * textWidth(label)), 0);
    return [svg("path", {d: `M${x},${y + 9}V${box.bottom}`, class: "marker"}),
            text(start, y, "start", label, "strong halo")];
}

// `chart` has series, markers, title, format, logValues and logSteps. A log scale of values spans `leastRatio` or more,
// and has a floor for zero, called `zeroLabel`.
function drawLineChart(figure, chart, width) {
    const extent = extentOf(chart.series, chart.logValues), isNarrow = width < 520;
    const markers = chart.markers.filter(([step]) => step !== null && step >= extent.first && step <= extent.last);
    const origin = markers.some(([step]) => step === figures.parting) ? figures.parting : extent.first;
    const values = chart.logValues ? logScale(Math.min(extent.low, extent.high / chart.leastRatio), extent.high, 9)
                                   : linearScale(extent.low, extent.high, 6);
    const hasFloor = chart.logValues && extent.zero, lanes = chart.series.filter(series => !series.isArea).slice(0, 4);
    const labels = [...values.ticks.map(([, label]) => label), hasFloor ? chart.zeroLabel : "",
                    extent.notFinite ? "NaN, inf" : ""];

    const left = Math.max(...labels.map(textWidth)) + 32, laneTop = 14 + 16 * markers.length;
    const top = laneTop + (extent.notFinite ? 14 + 6 * lanes.length : 0), low = top + (isNarrow ? 190 : 250);
    const box = {right: width - 6, bottom: low + (hasFloor ? 30 : 0)}, height = box.bottom + 42;
    const steps = chart.logSteps ? logSteps(extent.first, extent.last, origin)
                                 : linearSteps(extent.first, extent.last, (width - left) / 90);
    const place = {
        x: step => left + 6 + Math.min(steps.at(step), 1) * (box.right - left - 6),
        y: value => chart.logValues && value <= 0 ? low + (hasFloor ? 22 : 0)
                                                  : low - Math.min(Math.max(values.at(value), 0), 1) * (low - top),
    };

    const rule = (y, label) => [svg("path", {d: `M${left},${y}H${box.right}`, class: "grid"}),
                                text(left - 8, y, "end", label)];
    const marks = chart.series.map(
        series => drawSeries(series, place, laneTop + 6 * Math.max(lanes.indexOf(series), 0)));
    const from = origin > extent.first ? ` from ${formatStep(origin)} on` : "";
    const drawing = svg("svg", {width, height},
        values.ticks.flatMap(([value, label]) => rule(place.y(value), label)),
        hasFloor ? rule(place.y(0), chart.zeroLabel) : [],
        extent.notFinite ? text(left - 8, laneTop + 3 * (lanes.length - 1), "end", "NaN, inf") : [],
        svg("path", {d: `M${left},${box.bottom}H${box.right}`, class: "axis"}),
        stepLabels(steps.ticks.map(([step, label]) => [place.x(step), label]), box.bottom, width),
        text((left + box.right) / 2, height - 8, "middle", figures.unit + (chart.logSteps ? `, log scale${from}` : "")),
        svg("g", {transform: `translate(7,${(top + low) / 2}) rotate(-90)`},
            text(0, 0, "middle", shortened(chart.title, low - top))),
        marks.flatMap(mark => mark.under), marks.flatMap(mark => mark.over),
        markers.flatMap((marker, level) => drawMarker(marker, level, place, box)));

    figure.legend.replaceChildren(...chart.series.map(series => key(sampleOf(series), series.name)));
    const cursor = svg("line", {y1: laneTop, y2: box.bottom, class: "cursor"});
    figure.onHover(drawing, cursor, x => {
        const nearest = nearestPoint(chart, place, x), snapped = place.x(middleOf(nearest));
        fill(cursor, {x1: snapped, x2: snapped}, []);
        return describeStep(chart, nearest);
    });
    return drawing;
}

