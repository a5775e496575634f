// Layers by steps. A cell is a size, 0 for the same bits, null for a layer that did not run, or one of these:
const CELL_KINDS = {
    "?": ["unknown", "differs, size unknown"],
    "nan": ["not-finite", "NaN or infinity differs"],
    "a": ["lone", `only in ${figures.pair[0]}`],
    "b": ["lone", `only in ${figures.pair[1]}`],
};
const LEAST_POWER = -8, SHADES = 10, NAMED_ROW = 16, PHASE_GAP = 26;

function styleOfCell(cell) {
    if (typeof cell !== "number")
        return CELL_KINDS[cell]?.[0];
    const shade = Math.floor(Math.log10(cell) + 1e-9) - LEAST_POWER + 1;
    return cell === 0 ? "same" : `h${Math.min(Math.max(shade, 0), SHADES - 1)}`;
}

function describeCell(cell) {
    if (typeof cell !== "number")
        return CELL_KINDS[cell]?.[1] ?? "did not run";
    return cell === 0 ? "same bits" : `differs by about ${formatSize(cell)}`;
}

const nameOfRow = row => row.layer || "outside any module";

function heatLegend(map) {
    const ramp = svg("svg", {width: 26 * SHADES, height: 30});
    for (let shade = 0; shade < SHADES; shade++) {
        ramp.append(svg("rect", {x: 26 * shade, width: 26, height: 12, class: `cells h${shade}`}));
        if (shade % 2 === 1)
            ramp.append(text(26 * shade, 23, "middle", formatPower(LEAST_POWER + shade - 1)));
    }
    const present = new Set(map.rows.flatMap(row => row.cells.map(styleOfCell)));
    const kinds = [["same", "same bits"], CELL_KINDS["?"], CELL_KINDS.nan, ["lone", "only in one run"]];
    return [ramp, ...kinds.filter(([style]) => present.has(style)).map(([style, name]) => key(swatch(style), name))];
}

function patterns() {
    const tile = (id, d) => svg("pattern", {id, width: 6, height: 6, patternUnits: "userSpaceOnUse"}, svg("path", {d}));
    return svg("defs", {}, tile("hatched", "M-1,1l2,-2M0,6l6,-6M5,7l2,-2"), tile("dotted", "M1.5,1.5h0M4.5,4.5h0"));
}

// One path for each colour, with neighbours joined: tens of thousands of elements would be slow.
function drawCells(map, tops, rowHeight, xOf) {
    const paths = new Map(), height = rowHeight - (rowHeight >= NAMED_ROW ? 1 : 0);
    map.rows.forEach((row, index) => {
        const styles = row.cells.map(styleOfCell);
        for (let from = 0, to = 1; from < styles.length; from = to++) {
            while (to < styles.length && styles[to] === styles[from])
                to++;
            if (styles[from])
                paths.set(styles[from], (paths.get(styles[from]) ?? "") +
                                            `M${xOf(from)},${tops[index]}H${xOf(to)}v${height}H${xOf(from)}Z`);
        }
    });
    return [...paths].map(([style, d]) => svg("path", {d, class: `cells ${style}`}));
}

// Where rows are too thin for a name each, some get one, and always that of the first difference.
function drawRowNames(map, tops, rowHeight, left) {
    const root = map.rows.findIndex(row => row.is_root), spacing = rowHeight < NAMED_ROW ? 20 : NAMED_ROW;
    let last = -Infinity;
    return map.rows.flatMap((row, index) => {
        const y = tops[index] + rowHeight / 2;
        if (index !== root && (y - last < spacing || Math.abs(tops[index] - tops[root]) < spacing))
            return [];
        last = y;
        const name = shortened(nameOfRow(row), (left - 10) / (row.is_root ? 1.15 : 1));
        return [text(left - 8, y, "end", name, row.is_root ? "strong" : ""),
                ...rowHeight < NAMED_ROW ? [svg("path", {d: `M${left - 4},${y}h4`, class: "axis"})] : []];
    });
}

function drawHeatMap(figure, map, rowHeight, width) {
    const widest = map.rows.reduce((most, row) => Math.max(most, textWidth(nameOfRow(row))), 40);
    const left = Math.round(Math.min(1.15 * widest + 12, width * (width < 520 ? 0.36 : 0.3)));
    const cellWidth = (width - left) / map.steps.length, xOf = column => Math.round(left + column * cellWidth);
    const parting = map.steps.indexOf(figures.parting);

    const tops = [], headings = [];
    let bottom = 18;
    map.rows.forEach((row, index) => {
        if (row.phase !== map.rows[index - 1]?.phase) {
            bottom += PHASE_GAP;
            headings.push(text(left, bottom - 11, "start", row.phase, "strong"));
        }
        tops.push(bottom);
        bottom += rowHeight;
    });

    const labels = map.steps.map((step, column) => [left + (column + 0.5) * cellWidth, formatStep(step)]);
    const ranked = [...labels.slice(parting, parting + 1), labels[0], labels.at(-1), ...labels];
    const outline = (column, row) => ({x: xOf(column), y: tops[row], width: xOf(column + 1) - xOf(column),
                                       height: rowHeight});
    const root = map.rows.findIndex(row => row.is_root), hasRoot = root >= 0 && parting >= 0;
    const drawing = svg("svg", {width, height: bottom + 44}, patterns(), headings,
        drawRowNames(map, tops, rowHeight, left), drawCells(map, tops, rowHeight, xOf),
        stepLabels(ranked, 0, width).filter(element => element.tagName === "text"), stepLabels(ranked, bottom, width),
        text(left + (width - left) / 2, bottom + 34, "middle", "step"),
        hasRoot ? ["root-halo", "root"].map(style => svg("rect", {...outline(parting, root), class: style})) : []);

    figure.legend.replaceChildren(...heatLegend(map), ...hasRoot ? [key(swatch("root"), "first difference")] : []);
    const cursor = svg("rect", {class: "cursor"});
    figure.onHover(drawing, cursor, (x, y) => {
        const index = tops.findIndex(top => y >= top && y < top + rowHeight);
        const column = Math.min(Math.floor((x - left) / cellWidth), map.steps.length - 1), row = map.rows[index];
        if (!row)
            return null;
        fill(cursor, column < 0 ? {...outline(0, index), width: width - left} : outline(column, index), []);
        return {title: nameOfRow(row),
                rows: column < 0 ? [] : [[`step ${formatStep(map.steps[column])}, ${row.phase}`,
                                          describeCell(row.cells[column])]]};
    });
    return drawing;
}

