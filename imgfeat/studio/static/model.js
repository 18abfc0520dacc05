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
let known = null; // the full model as last seen

export const isBusy = () => ["running", "cancelling"].includes(app.state.job?.state);

// The full model is shown for as long as it fits the labels, unless the user picks otherwise.
function followFullModel() {
  const { full } = app.state;
  const now = full && `${full.number} ${full.current}`;
  if (now !== known) choose("model", full?.current ? "full" : "live");
  known = now;
}

function describeModel() {
  const { full, live } = app.state;
  if (app.model === "full")
    return full.current
      ? "Trained on all the labels as they are now."
      : "Trained before your last edits.";
  if (!live.ready) return "A quick live model follows your strokes.";
  return "This quick model follows your strokes. Train the full one for the best result.";
}

function showModel() {
  const { full, classes, saved } = app.state;
  press("[data-model]", ({ model }) => model === app.model);
  all("[data-model=full]")[0].disabled = !full;
  setText($("model-note"), describeModel());
  $("train").disabled = isBusy() || classes.filter((each) => each.px).length < 2;
  $("train").classList.toggle("primary", !full?.current);
  $("segment").classList.toggle("primary", Boolean(full?.current));
  $("save").disabled = !modelVersion();
  $("segment").disabled = isBusy() || !modelVersion();
  $("segment").title = `Save the ${app.model} model, and write a map of every image with it`;
  $("saved").hidden = !saved;
  setText($("saved"), `Last saved as ${saved}`);
  $("report-button").hidden = !full?.report;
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

const commandLines = () => [app.state.commands.train, app.state.commands.segment];

function showCommands() {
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
  setText($("save-title"), `Save the ${app.model} model`);
  setText($("save-note"), `It goes in the folder ${app.state.out}.${caveat}`);
  setText($("save-error"), "");
  $("download").href = address("model", { model: app.model });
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
$("save-cancel").onclick = $("download").onclick = () => $("save-dialog").close();
$("train").onclick = () => sendInTurn("train").catch(complain);
$("segment").onclick = () => sendInTurn("segment", { model: app.model }).catch(complain);
$("cancel").onclick = () => post("cancel").catch(complain);
$("copy").onclick = async () => {
  await navigator.clipboard.writeText(commandLines().join("\n"));
  setText($("copy"), "Copied");
  setTimeout(() => setText($("copy"), "Copy"), COPIED_MS);
};
for (const button of all("[data-model]"))
  button.onclick = () => choose("model", button.dataset.model);

on("state", followFullModel);
on("state model", showModel);
on("state", showJob);
on("state", showCommands);
