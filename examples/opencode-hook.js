// Save as .opencode/plugins/gatewayd.js. It asks `gatewayd hook` before opencode's own read and grep tools run.
import { execFileSync } from "node:child_process";

const TOOLS = { read: "Read", grep: "Grep" };

export const Gatewayd = async ({ directory }) => ({
  "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
    if (!TOOLS[tool]) return;
    const input = JSON.stringify({
      hook_event_name: "PreToolUse",
      tool_name: TOOLS[tool],
      tool_input: { file_path: args.filePath },
      cwd: directory,
      session_id: sessionID,
      tool_use_id: callID,
    });
    // If the hook fails, this throws, and the tool does not run.
    const denial = execFileSync("gatewayd", ["hook"], { input, encoding: "utf8" });
    if (denial) throw new Error(JSON.parse(denial).hookSpecificOutput.permissionDecisionReason);
  },
});
