// Choosing whose memory a view shows, and which project or agent.

import { get } from "./api.js";
import { select } from "./controls.js";

export const canWrite = (me, space) => !space || ["write", "admin"].includes(me.spaces[space]);

/** A filter that is left out while there is nothing to choose from. */
export function choice(name, label, all, options, chosen) {
  const known = !chosen || options.some(([value]) => value === chosen);
  const listed = known ? options : [...options, [chosen, chosen]];
  return listed.length > 0 && select({ id: name, name, "aria-label": label }, [["", all], ...listed], chosen);
}

export const named = (names, prefix = "") => names.map((name) => [name, prefix + name]);

export const spaceChoice = (me, space, none = "Private memory") =>
  choice("space", "Space", none, named(Object.keys(me.spaces), "Shared in "), space);

export const labelsIn = (space) => get("browse/labels", { space });

export const placeChoices = ({ projects, agents }, { project_id, agent_id }) => [
  choice("project_id", "Project", "All projects", named(projects), project_id),
  choice("agent_id", "Agent", "All agents", named(agents), agent_id),
];

/** Such as "the space family, project garden". */
export const scopeName = ({ space, project_id, agent_id }) =>
  [
    space ? `the shared space ${space}` : "private memory",
    project_id && `project ${project_id}`,
    agent_id && `agent ${agent_id}`,
  ]
    .filter(Boolean)
    .join(", ");
