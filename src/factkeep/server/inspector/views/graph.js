// The entity graph as a picture, beside the facts about one entity.

import { find, get, path } from "../api.js";
import { asOf, empty, filters, heading } from "../controls.js";
import { h, svg } from "../dom.js";
import { clip, count, endOf } from "../format.js";
import { layout } from "../layout.js";
import { link } from "../routes.js";
import { factRow, meta } from "../rows.js";

const WIDE = { width: 760, height: 500, limit: 36 };
const NARROW = { width: 360, height: 460, limit: 14 };
const FACTS = 20;
const COLOURS = 6;

export default async function graph({ around, as_of }) {
  const size = matchMedia("(max-width: 640px)").matches ? NARROW : WIDE;
  const found = await find("graph", { around, as_of: endOf(as_of), limit: size.limit });
  const profile = found && around && (await find(path`entities/${around}`, { as_of: endOf(as_of), limit: FACTS }));
  const about =
    found &&
    `${found.nodes.length} of ${count(found.total, "entity", "entities")}, ` +
      (profile ? `within two links of ${clip(profile.name, 60)}.` : "those with the most facts.");
  return [
    heading("Graph", about, around && h("a.button", { href: link("graph", { as_of }) }, "Whole graph")),
    filters(
      h("input", {
        type: "search",
        id: "around",
        name: "around",
        value: around,
        "aria-label": "Entity",
        placeholder: "A person, place or thing",
      }),
      asOf(as_of),
      h("button.primary", "Show"),
    ),
    found?.nodes.length
      ? h(
          "div.split",
          picture(found, profile?.name, as_of, size),
          profile ? panel(profile, found, as_of) : index(found, as_of),
        )
      : empty(around ? "No entity goes by that name." : "No fact names a person, place or thing."),
  ];
}

function picture({ nodes, edges }, chosen, as_of, { width, height, limit }) {
  const names = nodes.map((node) => node.name);
  const types = [...new Set(nodes.map((node) => node.type).filter(Boolean))].sort().slice(0, COLOURS);
  const most = Math.max(...nodes.map((node) => node.fact_count));
  const boxes = nodes.map((node) => {
    const [radius, label] = [7 + 11 * Math.sqrt(node.fact_count / most), clip(node.name, 18)];
    return { radius, label, width: Math.max(label.length * 7.5, 2 * radius) + 10, height: 2 * radius + 38 };
  });
  // Several relations between two entities share one line.
  const lines = [...Map.groupBy(edges, (edge) => JSON.stringify([edge.subject, edge.object].sort())).values()];
  const ends = lines.map(([edge]) => [names.indexOf(edge.subject), names.indexOf(edge.object)]);
  const points = layout(boxes, ends, width, height);

  // In a crowd, a relation is named only in its line's tooltip.
  const near = ends.map((pair) => pair.includes(names.indexOf(chosen)));
  const labelled = (i) => lines.length <= limit * 0.7 || (near[i] && near.filter(Boolean).length <= limit / 3);
  const drawnLines = lines.map((line, i) => edge(line, points[ends[i][0]], points[ends[i][1]], near[i], labelled(i)));
  const drawnNodes = nodes.map(({ name, type, fact_count }, i) => {
    const { x, y, radius, label } = points[i];
    // The label goes on the side that most of the node's lines do not.
    const others = ends
      .filter((pair) => pair.includes(i))
      .flat()
      .map((end) => points[end]);
    const downward = others.reduce((sum, p) => sum + Math.sin(Math.atan2(p.y - y, p.x - x)) ** 3, 0) > 0;
    const about = `${name}, ${count(fact_count, "fact")}`;
    return svg(
      "a.node",
      {
        href: link("graph", { around: name, as_of }),
        "aria-label": about,
        "aria-current": name === chosen && "true",
        "data-colour": types.indexOf(type),
      },
      svg("title", about),
      svg("circle", { cx: x, cy: y, r: radius }),
      svg("text", { x, y: downward ? y - radius - 7 : y + radius + 16 }, label),
    );
  });
  const arrow = svg(
    "marker",
    {
      id: "arrow",
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 7,
      markerHeight: 7,
      markerUnits: "userSpaceOnUse",
      orient: "auto",
    },
    svg("path", { d: "M0 0 8 4 0 8z" }),
  );
  return h(
    "figure.card",
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Entities" },
      arrow,
      drawnLines,
      drawnNodes,
    ),
    h(
      "figcaption.meta",
      types.map((type, i) => h("span.swatch", { "data-colour": i }, type)),
    ),
  );
}

function edge(line, a, b, near, labelled) {
  const length = Math.hypot(b.x - a.x, b.y - a.y);
  const short = (length - b.radius - 3) / length;
  const stated = line[0].relation !== "named with";
  const label = clip(line[0].relation, 20) + (line.length > 1 ? ` +${line.length - 1}` : "");
  return (
    length > 0 &&
    svg(
      near ? "g.edge.near" : "g.edge",
      svg("title", line.map((edge) => `${edge.subject} ${edge.relation} ${edge.object}`).join("\n")),
      svg("line", {
        x1: a.x,
        y1: a.y,
        x2: a.x + (b.x - a.x) * short,
        y2: a.y + (b.y - a.y) * short,
        "marker-end": stated && "url(#arrow)",
        "stroke-dasharray": !stated && "3 4",
      }),
      stated && labelled && svg("text", { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 + 4 }, label),
    )
  );
}

function panel({ name, type, aliases, facts }, { nodes }, as_of) {
  const total = nodes.find((node) => node.name === name)?.fact_count ?? facts.length;
  return h(
    "section",
    h("h2", name),
    meta(
      type,
      (total > facts.length ? `latest ${facts.length} of ` : "") + count(total, "fact"),
      aliases.length > 0 && `also ${aliases.join(", ")}`,
    ),
    h(
      "ul.rows",
      facts.map((fact) => factRow(fact, { as_of })),
    ),
  );
}

const index = ({ nodes }, as_of) =>
  h(
    "section",
    h("h2", "Best known"),
    h(
      "ul.rows",
      nodes
        .slice(0, 10)
        .map(({ name, fact_count }) =>
          h(
            "li.bar",
            h("a.text", { href: link("graph", { around: name, as_of }) }, clip(name, 60)),
            meta(count(fact_count, "fact")),
          ),
        ),
    ),
  );
