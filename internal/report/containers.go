package report

import (
	"fmt"

	"github.com/pghuge/pghuge/internal/size"
	"github.com/pghuge/pghuge/policies"
)

type jsonContainer struct {
	Name           string         `json:"name"`
	PID            int            `json:"pid"`
	DataDir        *string        `json:"data_dir"`
	Configured     *string        `json:"huge_pages_configured"`
	OnHugePages    bool           `json:"on_huge_pages"`
	PageSizeActual *size.PageSize `json:"page_size_actual_bytes"`
	PageSizeWanted *size.PageSize `json:"page_size_wanted_bytes"`
	SharedMemory   *size.Bytes    `json:"shared_memory_bytes"`
	PagesNeeded    *size.Pages    `json:"pages_needed"`
	LimitNeeded    *size.Bytes    `json:"limit_needed_bytes"`
	Limits         []jsonLimit    `json:"limits"`
}

type jsonLimit struct {
	File     string        `json:"file"`
	PageSize size.PageSize `json:"page_size_bytes"`
	Max      size.Bytes    `json:"max_bytes"`
}

func containerOf(c policies.ContainerNeed) jsonContainer {
	j := jsonContainer{
		Name: validText(c.Name), PID: c.PID, DataDir: orNull(validText(c.DataDir)), Configured: orNull(string(c.Mode)),
		OnHugePages: c.Huge, PageSizeActual: orNull(c.Segment.PageSize), PageSizeWanted: orNull(c.Size),
		SharedMemory: orNull(c.Segment.Length), PagesNeeded: orNull(c.Pages), LimitNeeded: orNull(c.Limit()), Limits: []jsonLimit{},
	}
	for _, limit := range c.Limits {
		j.Limits = append(j.Limits, jsonLimit{validText(limit.File), limit.PageSize, limit.Max})
	}
	return j
}

func containerRows(c policies.ContainerNeed) []row {
	if c.Pages == 0 {
		return []row{{c.Name, fmt.Sprintf("PostgreSQL (pid %d), whose memory pghuge cannot see", c.PID)}}
	}
	rows := []row{
		{c.Name, fmt.Sprintf("PostgreSQL (pid %d), running on %s pages; pghuge only looks at it", c.PID, c.Segment.PageSize)},
		{"", fmt.Sprintf("needs %s = %s, by its own mapping", c.Segment.Length, c.Size.Count(c.Pages))},
	}
	for _, limit := range c.Limits {
		if limit.PageSize == c.Size {
			rows = append(rows, row{"", fmt.Sprintf("is limited to %s by %s", limit.Max, limit.File)})
		}
	}
	return append(rows, row{"", "its limit for Kubernetes: " + c.KubernetesLimit()}, row{"", "its limit for podman: " + c.PodmanLimit()})
}
