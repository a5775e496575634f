// Numbers as text, and scales. A scale has `at`, which maps a value to 0..1, and `ticks`, pairs of value and label.

const figures = JSON.parse(document.getElementById("figures").textContent);

const formatCount = count => count.toLocaleString("en-US");
const formatStep = step => formatCount(step + figures.first_number);
const formatSize = size => size >= 0.01 && size < 1000 ? formatValue(size, 2) : size.toExponential(1);
const formatPower = power => power >= -2 && power <= 3 ? String(Number(`1e${power}`)) : `1e${power}`;

function formatValue(value, digits) {
    const rounded = Number(value.toPrecision(digits)), size = Math.abs(rounded);
    return size !== 0 && (size < 1e-4 || size >= 1e7) ? rounded.toExponential() : String(rounded);
}

// 1, 2 or 5 times a power of ten, and no less than `least`.
function roundStride(least) {
    const power = 10 ** Math.floor(Math.log10(least));
    return power * [1, 2, 5, 10].find(factor => power * factor >= least);
}

function multiples(stride, low, high) {
    const first = Math.ceil(low / stride - 1e-9), count = Math.floor(high / stride + 1e-9) - first + 1;
    return Array.from({length: count}, (_, i) => (first + i) * stride);
}

function linearScale(low, high, count) {
    [low, high] = [Math.max(low, -1e300), Math.min(high, 1e300)];
    const margin = high - low > Math.abs(high) * 1e-7 ? 0 : Math.abs(high) * 0.05 || 1;
    const stride = roundStride((high - low + 2 * margin) / count);
    const from = Math.floor((low - margin) / stride) * stride, to = Math.ceil((high + margin) / stride) * stride;
    return {
        at: value => (value - from) / (to - from),
        ticks: multiples(stride, from, to).map(value => [value, formatValue(value, 9)]),
    };
}

function logScale(low, high, count) {
    low = Math.max(low, Number.MIN_VALUE);
    const stride = Math.ceil(Math.max(Math.log10(high) - Math.log10(low), 1) / count);
    const from = Math.floor(Math.log10(low) / stride) * stride;
    const to = Math.max(Math.ceil(Math.log10(high) / stride) * stride, from + stride);
    return {
        at: value => (Math.log10(value) - from) / (to - from),
        ticks: multiples(stride, Math.max(from, -307), Math.min(to, 308))
            .map(power => [10 ** power, formatPower(power)]),
    };
}

function linearSteps(first, last, count) {
    const shift = figures.first_number, stride = roundStride(Math.max((last - first) / count, 1));
    return {
        at: step => last > first ? (step - first) / (last - first) : 0.5,
        ticks: multiples(stride, first + shift, last + shift).map(number => [number - shift, formatCount(number)]),
    };
}

// Logarithmic in the distance from `origin`. The steps before that share a narrow strip.
function logSteps(first, last, origin) {
    const strip = origin > first ? 0.1 : 0, span = Math.log1p(Math.max(last - origin, 1));
    const ticks = [[origin, formatStep(origin)]];
    const isPlain = origin + figures.first_number === 0;
    for (let distance = 1; origin + distance <= last + 1; distance *= 10)
        ticks.push([origin + distance, (isPlain ? "" : "+") + formatCount(distance)]);
    return {
        at: step => step < origin ? strip * (step - first) / (origin - first)
                                  : strip + (1 - strip) * Math.log1p(step - origin) / span,
        ticks: origin > first ? [...ticks, [first, formatStep(first)]] : ticks,
    };
}

// Labels under an axis. One that would touch an earlier one in the list is left out.
function stepLabels(labels, y, width) {
    const taken = [];
    return labels.flatMap(([x, label]) => {
        const half = textWidth(label) / 2, middle = Math.min(x, width - half);
        if (taken.some(([other, otherHalf]) => Math.abs(other - middle) < half + otherHalf + 12))
            return [];
        taken.push([middle, half]);
        return [svg("path", {d: `M${x},${y}v4`, class: "axis"}), text(middle, y + 14, "middle", label)];
    });
}

