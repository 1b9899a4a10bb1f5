"""Reading back what the gate wrote: summary, report, console, redrive and audit."""
