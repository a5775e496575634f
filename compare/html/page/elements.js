// Elements, and the frame that all charts share. Text enters the page only as text nodes, never as markup.
"use strict";

function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes))
        element.setAttribute(name, value);
    element.append(...children.flat());
    return element;
}

function html(tag, attributes, ...children) {
    return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function text(x, y, anchor, content, style = "") {
    return svg("text", {x, y, dy: "0.35em", "text-anchor": anchor, class: style}, content);
}

const textWidth = (() => {
    const context = document.createElement("canvas").getContext("2d");
    context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
    return content => context.measureText(content).width;
})();

// Cuts from the front: the end of a dotted name tells the most.
function shortened(name, room) {
    if (textWidth(name) <= room)
        return name;
    const letters = [...name].slice(-200);
    while (letters.length > 1 && textWidth(`…${letters.join("")}`) > room)
        letters.shift();
    return `…${letters.join("").replace(/^\./, "")}`;
}

// An entry of a legend: a sample of the mark, and its meaning.
function key(sample, name) {
    return html("span", {class: "key"}, svg("svg", {width: 20, height: 12}, sample), html("bdi", {}, name));
}

function swatch(style) {
    return svg("rect", {width: 20, height: 12, class: style});
}

class Figure {
    // `draw` returns the drawing for a width. It is called again when that or a choice changes.
    constructor(element, draw) {
        this.element = element;
        this.caption = html("figcaption", {class: "caption"});
        this.legend = html("div", {class: "legend"});
        this.controls = html("div", {class: "controls"});
        this.plot = html("div", {class: "plot"});
        this.tip = html("div", {class: "tip", hidden: ""});
        this.draw = draw;
        element.replaceChildren(this.caption, html("div", {class: "toolbar"}, this.legend, this.controls), this.plot,
                                this.tip);
    }

    choice(label, options, chosen = 0) {
        const select = html("select", {}, options.map(option => html("option", {}, option)));
        select.selectedIndex = chosen;
        select.addEventListener("change", () => this.redraw());
        this.controls.append(html("label", {}, label, select));
        return select;
    }

    show() {
        this.redraw();
        window.addEventListener("resize", () => this.plot.clientWidth !== this.width && this.redraw());
    }

    redraw() {
        this.tip.hidden = true;
        this.width = this.plot.clientWidth;
        const drawing = this.draw(Math.max(this.width, 240));
        this.plot.replaceChildren(fill(drawing, {role: "img", "aria-label": this.caption.textContent}, []));
    }

    // `describe` moves the cursor to a place in the drawing, and returns what to say of it: a title and rows, or null.
    onHover(drawing, cursor, describe) {
        const show = said => {
            this.tip.hidden = !said;
            cursor.setAttribute("visibility", said ? "visible" : "hidden");
        };
        const follow = event => {
            const box = drawing.getBoundingClientRect(), frame = this.element.getBoundingClientRect();
            const said = describe(event.clientX - box.left, event.clientY - box.top);
            show(said);
            if (!said)
                return;
            this.tip.replaceChildren(html("b", {}, said.title), ...said.rows.map(
                ([name, value]) => html("div", {}, html("span", {}, name), html("span", {}, value))));
            const x = event.clientX - frame.left, width = this.tip.offsetWidth;
            this.tip.style.left = `${x + 16 + width <= frame.width ? x + 16 : Math.max(x - 16 - width, 0)}px`;
            this.tip.style.top = `${event.clientY - frame.top + 16}px`;
        };
        show(null);
        drawing.append(cursor);
        drawing.addEventListener("pointermove", follow);
        drawing.addEventListener("pointerdown", follow);
        drawing.addEventListener("pointerleave", event => event.pointerType === "mouse" && show(null));
    }
}

