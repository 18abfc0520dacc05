// Training, saving and segmenting, and the commands that do the same.

import {
  $,
  address,
  all,
  app,
  choose,
  complain,
  element,
  on,
  post,
  press,
  setText,
} from "./app.js";
import { modelVersion } from "./layers.js";
import { sendInTurn } from "./outbox.js";

const TITLES = { train: "Training", segment: "Segmenting", index: "Indexing" };
const COPIED_MS = 1500;
let known; // the saved model as last seen

export const isBusy = () => ["running", "cancelling"].includes(app.state.job?.state);

export function toggleModel() {
  if (app.state.full) choose("model", app.model === "live" ? "full" : "live");
}

// A model is shown once it is trained or opened, and until the user picks another.
function followSavedModel() {
  const { version = null, isLive } = app.state.full ?? {};
  const isCopyOfShown = isLive && known !== undefined;
  if (version !== known && !isCopyOfShown) choose("model", version ? "full" : "live");
  known = version;
}

function describeModel() {
  const { full, live } = app.state;
  if (app.model === "full") {
    const missing = full.missing.length ? ` These labels lack its ${full.missing.join(", ")}.` : "";
    if (full.isLive) return `A copy of the quick model, saved as it was then.${missing}`;
    if (full.current) return "Fully trained, on the labels as they are now.";
    return (
      (full.current === null ? "Not trained in this studio." : "Trained before your last edits.") +
      missing
    );
  }
  if (!live.ready) return "A quick live model follows your strokes.";
  return "This quick model follows your strokes. Train the full one for the best result.";
}

function showList() {
  const { models, full } = app.state;
  const list = $("models");
  if (list.dataset.listed !== JSON.stringify(models)) {
    list.dataset.listed = JSON.stringify(models);
    list.replaceChildren(...models.map(([id, name]) => new Option(name, id)));
  }
  if (document.activeElement !== list) list.value = full?.id ?? "";
  list.hidden = !models.length;
  list.title = full ? `Saved as ${full.path}` : "Open a saved model";
}

function showModel() {
  const { full, classes } = app.state;
  const isTrained = Boolean(full?.current);
  press("[data-model]", ({ model }) => model === app.model);
  all("[data-model=full]")[0].disabled = !full;
  setText($("model-note"), describeModel());
  $("train").disabled = isBusy() || classes.filter((each) => each.px).length < 2;
  $("train").classList.toggle("primary", !isTrained);
  $("segment").classList.toggle("primary", isTrained);
  $("save").disabled = !modelVersion();
  $("segment").disabled = isBusy() || !modelVersion();
  setText(
    $("segment"),
    `Segment all with ${app.model === "full" ? `“${full.name}”` : "the live model"}`,
  );
  $("report-button").hidden = !(app.model === "full" && full.report);
  setText($("report-text"), full?.report ?? "");
}

function showJob() {
  const { job } = app.state;
  $("job").hidden = !job;
  if (!job) return;
  const { kind, state, done, total, message, failed, failures } = job;
  $("job").dataset.state = `${kind} ${state}`;
  $("running").hidden = !isBusy();
  $("cancel").disabled = state === "cancelling";
  setText($("job-title"), state === "cancelling" ? "Stopping" : TITLES[kind]);
  if (done) Object.assign($("progress"), { max: total, value: done });
  else $("progress").removeAttribute("value");
  $("job-message").classList.toggle("bad", state === "failed");
  setText($("job-message"), state === "cancelled" ? `${TITLES[kind]} was cancelled.` : message);
  $("skipped").hidden = !failed;
  setText($("skipped").firstChild, `${failed} could not be done`);
  setText($("skipped").lastChild, failures.join("\n\n"));
}

const commandLines = () => app.state.commands[app.model].lines;

function showCommands() {
  setText($("commands-note"), app.state.commands[app.model].note);
  if ($("commands").textContent === commandLines().join("")) return;
  // A line would otherwise break at each dash in a path, and between an option and its value.
  const words = (line) =>
    line.split(/(?<! -\S+)( )/).map((word) => (word === " " ? word : element("span", {}, word)));
  $("commands").replaceChildren(
    ...commandLines().map((line) => element("code", {}, ...words(line))),
  );
}

$("save").onclick = () => {
  const caveat = app.model === "live" ? " The full model is usually more accurate." : "";
  setText(
    $("save-title"),
    app.model === "live" ? "Save the live model" : `Save a copy of ${app.state.full.name}`,
  );
  setText($("save-note"), `It goes in the folder ${app.state.out}.${caveat}`);
  setText($("save-error"), "");
  $("save-name").value = app.state.freeName;
  $("save-dialog").showModal();
  $("save-name").select();
};
$("save-form").onsubmit = (event) => {
  event.preventDefault();
  post("save", { model: app.model, name: $("save-name").value.trim() }).then(
    () => $("save-dialog").close(),
    (error) => setText($("save-error"), error.message),
  );
};
$("save-cancel").onclick = () => $("save-dialog").close();
$("download").onclick = () => {
  const name =
    $("save-name")
      .value.trim()
      .replace(/\.imgfeat$/, "") || "model";
  Object.assign($("download"), {
    href: address("model", { model: app.model }),
    download: `${name}.imgfeat`,
  });
  $("save-dialog").close();
};
$("models").onchange = () =>
  post("open-model", { id: $("models").value }).then(
    () => choose("model", "full"),
    (error) => showList(complain(error)),
  );
$("train").onclick = () => sendInTurn("train").catch(complain);
$("segment").onclick = ({ detail }) =>
  detail < 2 && sendInTurn("segment", { model: app.model }).catch(complain);
$("cancel").onclick = () => post("cancel").catch(complain);
$("copy").onclick = async () => {
  await navigator.clipboard.writeText(commandLines().join("\n"));
  setText($("copy"), "Copied");
  setTimeout(() => setText($("copy"), "Copy"), COPIED_MS);
};
for (const button of all("[data-model]"))
  button.onclick = () => choose("model", button.dataset.model);

on("state", followSavedModel);
on("state", showList);
on("state model", showModel);
on("state", showJob);
on("state model", showCommands);
