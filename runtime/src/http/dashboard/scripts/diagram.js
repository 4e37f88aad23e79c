// Boxes joined by curves. The boxes are HTML, so the browser sizes them, and the layout follows from their sizes.

import { element, render } from "./dom.js";
import { layOut } from "./layout.js";

export class Diagram {
  #frame = element("div", { class: "diagram" });
  #curves = element("svg", { "aria-hidden": "true" });
  #boxes = element("div", {});
  /** @type {{ shape: string, layout: ReturnType<typeof layOut> } | undefined} */
  #last;

  /** @param {HTMLElement} canvas */
  constructor(canvas) {
    this.#frame.append(this.#curves, this.#boxes);
    canvas.append(this.#frame);
  }

  /**
   * @param {{ id: string, inputs: string[], content: Element }[]} nodes Each after its inputs.
   * @param {{ across: number, down: number }} gap
   * @param {(from: string, to: string) => string} classOfEdge
   */
  draw(nodes, gap, classOfEdge = () => "") {
    render(this.#boxes, ...nodes.map(({ content }) => element("div", { class: "box" }, content)));
    const drawn = /** @type {HTMLElement[]} */ ([...this.#boxes.children]);
    const boxes = nodes.map(({ id, inputs }, index) => {
      return { id, inputs, width: drawn[index].offsetWidth, height: drawn[index].offsetHeight };
    });
    const shape = JSON.stringify([boxes, gap]);
    if (this.#last?.shape !== shape) this.#last = { shape, layout: layOut(boxes, gap) };

    const { slots, edges, width, height } = this.#last.layout;
    [...slots.values()].forEach((slot, index) => {
      drawn[index].style.translate = `${slot.x}px ${Math.round(slot.y - slot.height / 2)}px`;
    });
    this.#frame.style.cssText = `width: ${width}px; height: ${height}px`;
    const curves = edges.map(({ from, to, way }) => element("path", { class: classOfEdge(from, to), d: curve(way) }));
    // What is lit goes on top of the edges that share its way.
    render(this.#curves, ...curves.sort((one, other) => Number(one.matches(".lit")) - Number(other.matches(".lit"))));
  }
}

/** @param {import("./layout.js").Slot[]} way */
function curve(way) {
  const legs = way.slice(1).map((to, index) => {
    const from = way[index];
    const [start, middle] = [from.x + from.width, (from.x + from.width + to.x) / 2];
    return `${index === 0 ? "M" : "L"}${start} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}`;
  });
  return legs.join("");
}
