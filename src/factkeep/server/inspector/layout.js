// Places a few dozen nodes so that distance on the page follows distance in the graph, the same way each time.

const ROUNDS = 60;
const UNLINKED_HOPS = 3;

/** `boxes` are the {width, height} that nodes need, `links` pairs of their indices. Returns each node's {x, y}. */
export function layout(boxes, links, width, height) {
  const hops = hopsBetween(boxes.length, links);
  // A sunflower's spiral starts no two nodes in the same place.
  const points = boxes.map((box, i) => ({ ...box, x: Math.cos(i * 2.4) * i ** 0.5, y: Math.sin(i * 2.4) * i ** 0.5 }));
  const pairs = points.flatMap((a, i) => points.slice(0, i).map((b, j) => [a, b, hops[i][j]]));

  for (let round = 0; round < ROUNDS; round++) {
    const step = 20 * 0.88 ** round;
    for (const [a, b, wanted] of pairs) {
      const [dx, dy] = [a.x - b.x, a.y - b.y];
      const distance = Math.hypot(dx, dy) || 1;
      const pull = (Math.min(step / wanted ** 2, 1) * (distance - wanted)) / distance / 2;
      move(a, b, -dx * pull, -dy * pull);
    }
  }
  stretch(points, "x", width);
  stretch(points, "y", height);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [a, b] of pairs) separate(a, b);
    for (const p of points) {
      p.x = Math.min(Math.max(p.x, p.width / 2), width - p.width / 2);
      p.y = Math.min(Math.max(p.y, p.height / 2), height - p.height / 2);
    }
  }
  return points;
}

function hopsBetween(size, links) {
  const hops = Array.from({ length: size }, () => Array(size).fill(Infinity));
  for (const [a, b] of links) hops[a][b] = hops[b][a] = 1;
  for (const via of hops.keys()) {
    for (const row of hops) row.forEach((known, to) => (row[to] = Math.min(known, row[via] + hops[via][to])));
  }
  return hops.map((row) => row.map((known) => (known === Infinity ? UNLINKED_HOPS : known)));
}

function move(a, b, dx, dy) {
  [a.x, a.y, b.x, b.y] = [a.x + dx, a.y + dy, b.x - dx, b.y - dy];
}

/** Fills the picture along one axis, but does not fling a handful of nodes into its corners. */
function stretch(points, axis, size) {
  const values = points.map((point) => point[axis]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const scale = Math.min((size - 100) / (high - low), 220);
  for (const point of points) point[axis] = size / 2 + (point[axis] - (low + high) / 2) * scale;
}

function separate(a, b) {
  const overlapX = (a.width + b.width) / 2 - Math.abs(a.x - b.x);
  const overlapY = (a.height + b.height) / 2 - Math.abs(a.y - b.y);
  if (overlapX <= 0 || overlapY <= 0) return;
  if (overlapX < overlapY) move(a, b, (a.x < b.x ? -overlapX : overlapX) / 2, 0);
  else move(a, b, 0, (a.y < b.y ? -overlapY : overlapY) / 2);
}
