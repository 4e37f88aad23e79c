// A layered layout, from left to right: rank the boxes, order each layer to lessen crossings, then straighten.

const SWEEPS = 8;

/**
 * @typedef {{ id: string, inputs: string[], width: number, height: number }} Box
 * @typedef {{ layer: number, x: number, y: number, width: number, height: number, before: Slot[], after: Slot[] }} Slot
 * A box, or the room that an edge takes in a layer that it passes. `y` is its middle.
 */

/**
 * @param {Box[]} boxes Each after its inputs.
 * @param {{ across: number, down: number }} gap
 */
export function layOut(boxes, gap) {
  const { layers, slots, edges } = rank(boxes);
  layers.forEach((layer) =>
    settle(
      layer,
      layer.map(() => 0),
      gap.down,
    ),
  );
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const isForward = sweep % 2 === 0;
    for (const layer of isForward ? layers : layers.toReversed()) {
      const pulls = new Map(layer.map((slot) => [slot, pull(slot, isForward ? slot.before : slot.after)]));
      // The last sweep only straightens: the order that the one before it found has no crossings in a tree.
      if (sweep < SWEEPS - 1) layer.sort((one, other) => Number(pulls.get(one)) - Number(pulls.get(other)));
      settle(
        layer,
        layer.map((slot) => Number(pulls.get(slot))),
        gap.down,
      );
    }
  }

  const top = Math.min(...layers.flat().map((slot) => slot.y - slot.height / 2));
  let [left, height] = [0, 0];
  for (const layer of layers) {
    const width = Math.max(...layer.map((slot) => slot.width));
    for (const slot of layer) {
      Object.assign(slot, { x: left, y: Math.round(slot.y - top), width: slot.width || width });
      height = Math.max(height, slot.y + slot.height / 2);
    }
    left += width + gap.across;
  }
  return { slots, edges, width: Math.max(0, left - gap.across), height };
}

/** Puts each box one layer past its furthest input. The long edges from one box share their way. @param {Box[]} boxes */
function rank(boxes) {
  /** @type {Slot[][]} */
  const layers = [];
  /** @type {Map<string, Slot>} */
  const slots = new Map();
  /** @type {Map<string, Slot[]>} Each box, and then the room that its edges have in the layers after it. */
  const ways = new Map();
  /** @type {(layer: number, width: number, height: number, before: Slot[]) => Slot} */
  const add = (layer, width, height, before) => {
    const slot = { layer, x: 0, y: 0, width, height, before, after: [] };
    before.forEach((earlier) => earlier.after.push(slot));
    (layers[layer] ??= []).push(slot);
    return slot;
  };
  const edges = [];
  for (const { id, inputs, width, height } of boxes) {
    const layer = Math.max(0, ...inputs.map((input) => (slots.get(input)?.layer ?? -1) + 1));
    const routes = [...new Set(inputs)].flatMap((from) => {
      const way = ways.get(from);
      if (!way) return [];
      while (way[0].layer + way.length < layer) way.push(add(way[0].layer + way.length, 0, 2, way.slice(-1)));
      return { from, way: way.slice(0, layer - way[0].layer) };
    });
    const slot = add(
      layer,
      width,
      height,
      routes.flatMap(({ way }) => way.slice(-1)),
    );
    slots.set(id, slot);
    ways.set(id, [slot]);
    edges.push(...routes.map(({ from, way }) => ({ from, to: id, way: [...way, slot] })));
  }
  return { layers, slots, edges };
}

/** @param {Slot} slot @param {Slot[]} neighbours */
function pull(slot, neighbours) {
  return neighbours.length > 0 ? neighbours.reduce((sum, { y }) => sum + y, 0) / neighbours.length : slot.y;
}

/**
 * Moves each slot as near to where it is wanted as its order allows: slots that would overlap move as one block.
 * @param {Slot[]} layer @param {number[]} wanted @param {number} gap
 */
function settle(layer, wanted, gap) {
  /** @type {{ count: number, shift: number }[]} */
  const blocks = [];
  let stacked = 0;
  layer.forEach((slot, index) => {
    slot.y = stacked + slot.height / 2;
    stacked += slot.height + gap;
    let block = { count: 1, shift: wanted[index] - slot.y };
    for (let above = blocks.at(-1); above && above.shift > block.shift; above = blocks.at(-1)) {
      const count = above.count + block.count;
      block = { count, shift: (above.shift * above.count + block.shift * block.count) / count };
      blocks.pop();
    }
    blocks.push(block);
  });
  const shifts = blocks.flatMap(({ count, shift }) => Array(count).fill(shift));
  layer.forEach((slot, index) => (slot.y += shifts[index]));
}
