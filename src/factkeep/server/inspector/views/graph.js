// The entity graph as a picture, beside the facts about one entity.

import { get, path } from "../api.js";
import { asOf, filters, heading, paged } from "../controls.js";
import { h, svg } from "../dom.js";
import { clip, count, endOf } from "../format.js";
import { layout } from "../layout.js";
import { link } from "../routes.js";
import { factRow, meta } from "../rows.js";
import { labelsIn, placeChoices, spaceChoice } from "../scope.js";

const WIDE = { width: 760, height: 500, limit: 36 };
const NARROW = { width: 360, height: 460, limit: 14 };
const COLOURS = 6;
const FIRST_ROWS = 10;

export default async function graph({ around: typed, as_of, space, project_id, agent_id }, me) {
  const around = typed?.trim();
  // `kept` stays in each link, and `query` is the same for the API.
  const kept = { as_of, space, project_id, agent_id };
  const query = { ...kept, as_of: endOf(as_of) };
  const size = matchMedia("(max-width: 640px)").matches ? NARROW : WIDE;
  // A name may be unknown, or stand for several entities.
  const unclear = (error) => (around && [404, 422].includes(error.status) ? null : Promise.reject(error));
  const [labels, found] = await Promise.all([
    labelsIn(space),
    get("graph", { ...query, around, limit: size.limit }).catch(unclear),
  ]);
  const chosen = around && found?.nodes[0];
  const about =
    found?.total > 0
      ? `${found.nodes.length} of ${count(found.total, "name")}, ` +
        (chosen ? `within two links of ${clip(chosen.name, 60)}.` : "those with the most facts.")
      : "The people, places and things that facts name.";
  const side = await (chosen ? panel(chosen, query, kept) : index(around, query, kept));
  return [
    heading("Graph", about, around && h("a.button", { href: link("graph", kept) }, "Whole graph")),
    filters(
      h("input", {
        type: "search",
        id: "around",
        name: "around",
        value: around,
        maxlength: 500,
        "aria-label": "Name",
        placeholder: "A person, place or thing",
      }),
      h("button.primary", "Show"),
      h("div.choices", spaceChoice(me, space), placeChoices(labels, kept), asOf(as_of)),
    ),
    found?.nodes.length ? h("div.split", picture(found, chosen?.name, kept, size), side) : side,
  ];
}

function picture({ nodes, edges }, chosen, kept, { width, height, limit }) {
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
        href: link("graph", { around: name, ...kept }),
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
      { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "People, places and things" },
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

async function panel({ name, type, aliases, fact_count }, query, { as_of, space }) {
  const load = async (page) => (await get(path`entities/${name}`, { ...query, ...page })).facts;
  return h(
    "section",
    h("h2", name),
    meta(type, count(fact_count, "fact"), aliases.length > 0 && `also ${aliases.join(", ")}`),
    await paged(load, (fact) => factRow(fact, { as_of, space }), "No facts.", { first: FIRST_ROWS }),
  );
}

/** Every name, or those that are `like` one which was not found. */
async function index(like, query, kept) {
  const row = ({ name, fact_count }) =>
    h(
      "li.bar",
      h("a.text", { href: link("graph", { around: name, ...kept }) }, clip(name, 60)),
      meta(count(fact_count, "fact")),
    );
  const nothing = like ? "No person, place or thing has a name like that." : "No fact names a person, place or thing.";
  const list = await paged((page) => get("entities", { ...query, ...page, like }), row, nothing, { first: FIRST_ROWS });
  return list.matches(".empty") ? list : h("section", h("h2", like ? "Did you mean" : "Best known"), list);
}
