// Opens a model in the way that the kit has found right on this machine, or else on the CPU.
using System;
using System.Diagnostics;
using System.IO;
using System.Text;
using Microsoft.ML.OnnxRuntime;

public static class GpuPolicy
{
    // The first call for a model runs the check. `options` are your own, with no provider yet.
    public static InferenceSession OpenSession(string kit, string model, SessionOptions options = null)
    {
        options = options ?? new SessionOptions();
        string file = model;
        try
        {
            foreach (string line in Ask(Path.GetFullPath(kit), Path.GetFullPath(model)).Split('\n'))
            {
                string[] fields = line.Split('\t');
                if (fields[0] == "file")
                    file = fields[1];
                else if (fields[0] == "entry")
                    options.AddSessionConfigEntry(fields[1], fields[2]);
                else if (fields[0] == "level")
                    options.GraphOptimizationLevel = (GraphOptimizationLevel)Enum.Parse(typeof(GraphOptimizationLevel), fields[1]);
                else if (fields[0] == "adapter")
                {
                    options.EnableMemoryPattern = false;
                    options.AppendExecutionProvider_DML(int.Parse(fields[1]));
                }
            }
            return new InferenceSession(file, options);
        }
        catch (Exception)
        {
            return new InferenceSession(model);
        }
    }

    static string Ask(string kit, string model)
    {
        string python = Path.Combine(kit, "dmlbisect-kit", "python", "python.exe");
        var start = new ProcessStartInfo(python, "-m dmlbisect._kit.ask \"" + model + "\"")
        {
            WorkingDirectory = Path.Combine(kit, ".."),
            UseShellExecute = false,
            CreateNoWindow = true,
            RedirectStandardOutput = true,
            StandardOutputEncoding = Encoding.UTF8,
        };
        using (Process child = Process.Start(start))
        {
            if (child.WaitForExit(1800000))
                return child.ExitCode == 0 ? child.StandardOutput.ReadToEnd() : "";
            child.Kill();
            return "";
        }
    }
}
